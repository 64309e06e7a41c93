"""Follows `${NAME}` and its kin to the place in the file that gives NAME its value."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from bot.pins.pin import Pin, Slot, Span, Writer, is_ref, ref_writer, tag_writer, version_in
from bot.pins.source import Source

REFERENCE = (
    r"\$?\{\{ *(?:env\.)?\w++(?:\[0\])?(?: *\| *lower)? *\}\}"
    r"|\$?\{\w++\}|\$\(\w++\)|\$(?:env:)?\w++|%\w++%"
)
# One shell, CMake or YAML word, without its quotes.
WORD = rf"""(?:{REFERENCE}|[^\s"'();,`|&<>\\])++"""
_VALUE = rf"""(?:"(?P<double>[^"\n]*+)"|'(?P<single>[^'\n]*+)'|(?P<bare>{WORD}))"""
_DEFINITION = re.compile(
    r"^[ \t]*+(?:"
    r"(?i:set)[ \t]*\(\s*(?P<cmake>\w++)\s+"
    r"|ENV[ \t]+(?P<docker>\w++)[ \t]+"
    r"|(?:(?:\{%-? *)?(?i:export|readonly|local|arg|env|set|run)[ \t]+|\$(?:env:)?)?"
    r"(?P<plain>\w++)[ \t]*(?:[:?]?=|:[ \t])[ \t]*"
    rf")(?:\"?\$\{{\w+:[-=](?P<default>[^}}\s\"]++)|{_VALUE})",
    re.MULTILINE,
)
_DEEPEST = 3
_LONGEST = 4000


@lru_cache(maxsize=1)
def definitions(source: Source) -> dict[str, list[Span]]:
    """Where each variable is given a value, other than its own."""
    found: dict[str, list[Span]] = {}
    for match in _DEFINITION.finditer(source.code):
        name, group = match["cmake"] or match["docker"] or match["plain"], match.lastgroup or 0
        if name not in map(name_in, re.findall(REFERENCE, match[group])):
            found.setdefault(name, []).append(match.span(group))
    return found


def name_in(reference: str) -> str:
    return re.findall(r"\w+", re.sub(r"env[.:]", "", reference))[0]


def definition(source: Source, name: str, used_at: int) -> Span | None:
    """The last definition before the use, or else the first after it."""
    spans = definitions(source).get(name)
    return spans[max(bisect_right(spans, (used_at, used_at)) - 1, 0)] if spans else None


@dataclass(frozen=True)
class Piece:
    text: str
    source: Source | None = None
    start: int = 0


@dataclass(frozen=True)
class Text:
    """A value put together from pieces, each of which remembers where it is written."""

    pieces: tuple[Piece, ...] = ()

    @classmethod
    def at(cls, source: Source, span: Span) -> Text:
        return cls((Piece(source.plain[slice(*span)], source, span[0]),))

    @classmethod
    def fixed(cls, text: str) -> Text:
        return cls((Piece(text),))

    @classmethod
    def expanded(
        cls, source: Source, span: Span, given: Mapping[str, Text] | None = None, depth: int = 0
    ) -> Text:
        """The text at the span, with the variables that are given or defined in the file."""
        start, end = span
        if depth == _DEEPEST or end - start > _LONGEST:
            return cls.at(source, span)
        text = cls()
        for match in re.compile(REFERENCE).finditer(source.code, start, end):
            name = name_in(match[0])
            value = (given or {}).get(name)
            if defined := definition(source, name, match.start()):
                value = cls.expanded(source, defined, given, depth + 1)
            if value:
                value = cls.fixed(value.value[:1]) if "[0]" in match[0] else value
                text, start = text + cls.at(source, (start, match.start())) + value, match.end()
            if len(text.pieces) > 30:
                break
        return text + cls.at(source, (start, end))

    def __add__(self, other: Text) -> Text:
        return Text(self.pieces + other.pieces)

    @property
    def value(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    def part(self, start: int, end: int) -> Text:
        pieces = []
        for piece in self.pieces:
            first = max(start, 0)
            if text := piece.text[first : max(end, 0)]:
                pieces.append(Piece(text, piece.source, piece.start + first))
            start, end = start - len(piece.text), end - len(piece.text)
        return Text(tuple(pieces))

    def slot(self, write: Writer, *, downloads: bool = False) -> Slot | None:
        """A slot for the whole value, if it is written in one piece."""
        match [piece for piece in self.pieces if piece.text]:
            case [Piece(text, Source() as source, start)]:
                return source.slot((start, start + len(text)), write, downloads=downloads)
        return None


def ref_slot(ref: Text, *, tags_only: bool = False) -> Slot | None:
    """A slot for a git ref. In `v${VERSION}` the v is there to stay, so only releases fit."""
    old, version = ref.value, version_in(ref.value)
    if not is_ref(old):
        return None
    whole = ref.slot(tag_writer(old) if tags_only and version else ref_writer(old))
    if whole or not version:
        return whole
    return ref.part(len(old) - len(version), len(old)).slot(tag_writer(version))


def git_pin(
    source: Source, form: str, url: str, ref: Text, offset: int, *, tags_only: bool = False
) -> list[Pin]:
    """The pin that a repository and a ref make, unless the ref is a branch."""
    slot = ref_slot(ref, tags_only=tags_only)
    return [source.pin(form, ref.value, offset, [slot], upstream=url)] if slot else []

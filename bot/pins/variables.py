"""Follows `${NAME}` and its kin to the one place in the file that gives NAME its value."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from bot.pins.pin import Span
from bot.pins.source import Source

REFERENCE = (
    r"\$?\{\{ *(?:env\.)?\w+(?:\[0\])?(?: *\| *lower)? *\}\}"
    r"|\$?\{\w+\}|\$\(\w+\)|\$(?:env:)?\w+|%\w+%"
)
_VALUE = r"""(?:"(?P<double>[^"\n]*+)"|'(?P<single>[^'\n]*+)'|(?P<bare>[^\s"');]++))"""
_DEFINITION = re.compile(
    r"^[ \t]*+(?:"
    r"(?i:set)[ \t]*\(\s*(?P<cmake>\w++)\s+"
    r"|ENV[ \t]+(?P<docker>\w++)[ \t]+"
    r"|(?:(?:\{%-? *)?(?i:export|readonly|local|arg|env|set)[ \t]+|\$(?:env:)?)?"
    r"(?P<plain>\w++)[ \t]*(?:[:?]?=|:[ \t])[ \t]*"
    rf")(?:\"?\$\{{\w+:[-=](?P<default>[^}}\s\"]++)|{_VALUE})",
    re.MULTILINE,
)
_DEEPEST = 4
_LONGEST = 4000


@lru_cache(maxsize=1)
def definitions(source: Source) -> dict[str, list[Span]]:
    """Where each variable is given a value."""
    found: dict[str, list[Span]] = {}
    for match in _DEFINITION.finditer(source.code):
        name = match["cmake"] or match["docker"] or match["plain"]
        found.setdefault(name, []).append(match.span(match.lastgroup or 0))
    return found


def definition(source: Source, name: str, used_at: int) -> Span | None:
    """The last definition before the use, or else the first after it."""
    spans = definitions(source).get(name, [])
    return next(
        (span for span in reversed(spans) if span[1] <= used_at), spans[0] if spans else None
    )


@dataclass(frozen=True)
class Text:
    """A value put together from pieces of a file."""

    source: Source
    pieces: tuple[Span, ...]

    @classmethod
    def of(cls, source: Source, span: Span, depth: int = 0) -> Text:
        """The text at the span, with its variables replaced where the file defines them."""
        start, end = span
        if depth == _DEEPEST or end - start > _LONGEST:
            return cls(source, (span,))
        pieces: list[Span] = []
        for match in re.compile(REFERENCE).finditer(source.code, start, end):
            name = re.findall(r"\w+", re.sub(r"env[.:]", "", match[0]))[0]
            if (value := definition(source, name, match.start())) and len(pieces) < 50:
                inner = cls.of(source, value, depth + 1).pieces
                initial = ((inner[0][0], inner[0][0] + 1),) if inner and "[0]" in match[0] else ()
                pieces += [(start, match.start()), *(initial or inner)]
                start = match.end()
        return cls(source, tuple(p for p in (*pieces, (start, end)) if p[0] < p[1]))

    @property
    def value(self) -> str:
        return "".join(self.source.code[start:end] for start, end in self.pieces)

    def locate(self, start: int, end: int) -> Span | None:
        """Where that part of the value is in the file, if it is written in one piece."""
        for first, last in self.pieces:
            if start >= 0 and end <= last - first:
                return first + start, first + end
            start, end = start - (last - first), end - (last - first)
        return None

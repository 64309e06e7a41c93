"""FetchContent, ExternalProject, CPM and file(DOWNLOAD): a GIT_TAG, or a URL and its hash."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bot.pins.archives import archive_pin
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text, git_pin

_CALL = re.compile(r'\b(\w++)[ \t]*\(((?:"[^"\n]*+"|[^()"])*+)\)')
_ARGUMENT = re.compile(r'"([^"]*)"|([^\s"]+)')
# Capitals, unless they spell a truth value or a hash.
_KEYWORD = re.compile(r"(?!(?:ON|TRUE|YES|[0-9A-F]+)$)[A-Z][A-Z0-9_]+")
_URL_KEYWORDS = ("URL", "URLS", "DOWNLOAD")
_HASH_KEYWORDS = ("URL_HASH", "URL_MD5", "EXPECTED_HASH", "EXPECTED_MD5", "SHA512")


@dataclass(frozen=True)
class Call:
    name: str
    label: str
    values: dict[str, list[Text]]
    offsets: dict[str, int]

    def first(self, *keywords: str) -> list[Text]:
        """The first value of each of these keywords that the call has."""
        return [value for keyword in keywords for value in self.values.get(keyword, [])[:1]]

    def word(self, keyword: str, default: str = "") -> str:
        return next((text.value for text in self.first(keyword)), default)


def calls(source: Source, given: Mapping[str, Text] | None = None) -> Iterator[Call]:
    """The commands that fetch something, with their arguments by keyword."""
    for call in _CALL.finditer(source.code):
        if not re.search(r"\b(?:URLS?|DOWNLOAD|GIT_TAG|REF)\b", call[2]):
            continue
        values: dict[str, list[Text]] = {"": []}
        offsets, keyword = {}, ""
        for argument in _ARGUMENT.finditer(source.code, *call.span(2)):
            if _KEYWORD.fullmatch(argument[0]):
                keyword = argument[0]
                values[keyword], offsets[keyword] = [], argument.start()
            else:
                span = argument.span(argument.lastindex or 0)
                values[keyword].append(Text.expanded(source, span, given))
        named = values.get("NAME") or values[""]
        label = named[0].value if named else next(iter(offsets), "")
        yield Call(call[1].lower(), label, values, offsets)


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for call in calls(source):
        yield from pins_of(call, source, subject)


def pins_of(call: Call, source: Source, subject: Subject) -> Iterator[Pin]:
    url = call.word("GIT_REPOSITORY") or call.word("URL")
    if shorthand := call.word("GITHUB_REPOSITORY"):
        url = f"https://github.com/{shorthand}"
    for keyword in ("GIT_TAG", "REF"):
        if url and (refs := call.first(keyword)) and subject.is_meant(call.label, url):
            # A shallow clone can only check out what has a name.
            shallow = call.word("GIT_SHALLOW").upper() in ("1", "ON", "TRUE", "YES")
            offset = call.offsets[keyword]
            yield from git_pin(source, "cmake", url, refs[0], offset, tags_only=shallow)
    for keyword in _URL_KEYWORDS:
        if urls := [text for text in call.values.get(keyword, []) if "://" in text.value]:
            yield from archive_pin(
                source,
                "cmake",
                subject,
                call.offsets[keyword],
                label=call.label,
                urls=urls,
                digests=call.first(*_HASH_KEYWORDS),
            )


FORM = Form(r"cmakelists\.txt|.*\.cmake(?:\.in)?", find)

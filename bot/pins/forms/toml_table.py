"""`onnx = "1.18.0"` and `onnx = { git = ..., rev = ... }`, for Poetry, uv, Pipenv and pixi."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins.forms.requirement import package_slots
from bot.pins.pin import VERSION, Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text, git_pin

NAME = "toml table"
_TABLE = re.compile(r"^[ \t]*+\[(?P<title>[^\]\n]++)\] *+$", re.MULTILINE)
_EXACT = rf"""["'] *(?:===? *)?(?P<version>{VERSION}) *["']"""
_INLINE = r"\{[^{}]*+\}"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    entry = re.compile(
        rf"""^[ \t]*+["']?{subject.package_pattern}["']?[ \t]*=[ \t]*"""
        rf"(?:{_EXACT}|(?P<inline>{_INLINE}|\[(?:\s*+{_INLINE}\s*+,?)++))",
        re.MULTILINE,
    )
    tables = list(_TABLE.finditer(source.code))
    ends = [*(table.start() for table in tables[1:]), len(source.code)]
    for table, end in zip(tables, ends, strict=False):
        if not re.search(r"(?:dependencies|packages|uv\.sources)\s*$", table["title"]):
            continue
        for match in entry.finditer(source.code, table.end(), end):
            exact = re.compile(rf"\bversion *= *{_EXACT}")
            inline = match.span("inline") if match["inline"] else (0, 0)
            for found in [match] if match["version"] else exact.finditer(source.code, *inline):
                slots = package_slots(source, subject, match.span("name"), found.span("version"))
                yield source.pin(NAME, found["version"], found.start("version"), slots)
            for options in re.compile(_INLINE).finditer(source.code, *inline):
                yield from _git_source(source, options)


def _git_source(source: Source, options: re.Match[str]) -> list[Pin]:
    url = re.search(r"""\bgit *= *["']([^"']+)""", options[0])
    ref = re.compile(r"""\b(rev|ref|tag) *= *["']([^"']+)""").search(source.code, *options.span())
    if not url or not ref:
        return []
    text = Text.at(source, ref.span(2))
    return git_pin(source, NAME, url[1], text, ref.start(), tags_only=ref[1] == "tag")


FORM = Form(r"pyproject\.toml|pixi\.toml|pipfile", find)

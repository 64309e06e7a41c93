"""`name;URL;SHA1` lines, as in onnxruntime's cmake/deps.txt."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins.archives import archive_pin
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text

_ROW = re.compile(r"^[ \t]*+([\w.-]++) *; *(\w+://[^;\s]++) *; *(\w++)", re.MULTILINE)


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for row in _ROW.finditer(source.code):
        url, digest = Text.at(source, row.span(2)), Text.at(source, row.span(3))
        yield from archive_pin(
            source, "deps list", subject, row.start(), label=row[1], urls=[url], digests=[digest]
        )


FORM = Form(r".*\.txt", find)

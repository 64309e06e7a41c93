"""The requirements that a Python script lists in its own `# /// script` comment (PEP 723)."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins.forms import requirement
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject

OPENING = "# /// script"
_BLOCK = re.compile(rf"^ ?{OPENING} *\n((?:#(?! ///).*\n)++)# ///", re.MULTILINE)


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if table := metadata_of(source):
        yield from requirement.find(table, subject)


def metadata_of(source: Source) -> Source | None:
    """The block as a TOML file, with each character at the offset that it has in the script."""
    block = _BLOCK.search(source.plain)
    if not block:
        return None
    blank = re.sub(r"[^\n]", " ", source.plain[: block.start(1)])
    table = re.sub(r"(?m)^#", " ", block[1])
    view = Source(source.tree, source.path, (blank + table).encode(errors="replace"))
    view.name = "pyproject.toml"
    return view


FORM = Form(r".*\.py", find)

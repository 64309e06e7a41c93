"""Whatever the regular expressions in `patterns` capture."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator

from bot.config import CONFIG_PATH
from bot.pins.pin import Pin, is_ref, plain_writer
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from pipelines.errors import UserError

_GROUP_NAMES = ("pin", "version", "commit")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if not subject.patterns:
        return
    # People write patterns for LF and no BOM, so match without them and count what was dropped.
    extra = re.compile(r"\A\ufeff|\r(?=\n)")
    dropped = [match.start() - count for count, match in enumerate(extra.finditer(source.text))]
    text = extra.sub("", source.text)
    for pattern, group in map(compiled, subject.patterns):
        for match in pattern.finditer(text):
            if (value := match[group]) and is_ref(value):
                start = match.start(group) + bisect_right(dropped, match.start(group))
                slot = source.slot((start, start + len(value)), plain_writer(value))
                yield source.pin("pattern", value, start, [slot])


def compiled(text: str) -> tuple[re.Pattern[str], str | int]:
    """The pattern, and which of its groups is the pin."""
    try:
        pattern = re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise UserError(f"{CONFIG_PATH}: the pattern {text!r} is not valid: {error}.") from error
    if named := [name for name in _GROUP_NAMES if name in pattern.groupindex]:
        return pattern, named[0]
    if pattern.groups != 1:
        raise UserError(
            f"{CONFIG_PATH}: the pattern {text!r} must capture the version or commit in its only "
            "group, or in one written (?P<pin>...)."
        )
    return pattern, 1


FORM = Form("", find)

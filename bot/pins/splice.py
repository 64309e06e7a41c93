"""Writes changes into a file's text, and leaves every other character as it is."""

from __future__ import annotations

from collections.abc import Iterable
from os.path import commonprefix

from bot.pins.pin import Change, Span
from bot.pins.source import Source
from pipelines.errors import UserError


def spliced(source: Source, changes: Iterable[Change], within: Span | None = None) -> str:
    """The changed text of the file, or of one span of it."""
    position, last = within or (0, len(source.text))
    parts, replaced_to = [], -1
    for start, is_replacement, end, new in sorted({_smallest(source, c) for c in changes}):
        if start < position or (is_replacement and start == replaced_to):
            raise UserError(
                f"Two pins share the value at {source.path}:{source.line_at(start)} and need it "
                "changed in different ways, so nothing moved. Give each its own value."
            )
        parts += [source.text[position:start], new]
        position, replaced_to = end, end if is_replacement else replaced_to
    return "".join(parts) + source.text[position:last]


def _smallest(source: Source, change: Change) -> tuple[int, bool, int, str]:
    """Without what stays the same, pins that share `v1.17.0` and `1.17.0` ask for one change."""
    start, end = change.span
    same = len(commonprefix([source.text[start:end], change.text]))  # noqa: RUF071 (not paths)
    return start + same, end > start, end, change.text[same:]

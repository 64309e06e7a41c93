"""One part of a bump's edits, with what there is to say about it."""

from __future__ import annotations

from dataclasses import dataclass, field

from bot.pins.pin import Change
from bot.pins.ranges import Range

#: A path or path:line, and a sentence about it.
Remark = tuple[str, str]


@dataclass(frozen=True)
class Step:
    changes: list[Change] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    left: list[Remark] = field(default_factory=list)
    #: The requirements whose text the changes replace.
    replaced: list[Range] = field(default_factory=list)
    conflict: str | None = None

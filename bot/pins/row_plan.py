"""Decides for each pin whether it moves, stays, or is kept beside a new row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from bot.pins import pythons
from bot.pins.pin import Change, Pin
from bot.pins.selection import Selection
from bot.pins.source import Source
from bot.pins.splice import spliced
from pipelines.revision import Revision


@dataclass(frozen=True)
class Decision:
    pin: Pin
    action: Literal["move", "add", "stay"]
    why: str = ""
    #: The Pythons that its matrix has to keep from the target.
    excluded: tuple[str, ...] = ()


def decide(selection: Selection, target: Revision, support: pythons.Support) -> list[Decision]:
    decisions = [_for_python(pin, target, support) for pin in selection.moving]
    if guard := _floors_only_test(selection, target, decisions):
        decisions = [_keeping_floor(each, guard) for each in decisions]
    # A list's value and the rows that include or exclude it are copied together.
    adding = {_series(each.pin) for each in decisions if each.action == "add"}
    for index, each in enumerate(decisions):
        if each.action == "move" and _series(each.pin) in adding and _pieces(each.pin):
            decisions[index] = Decision(each.pin, "add")
    return decisions


def _series(pin: Pin) -> str:
    return pin.row.series if pin.row else ""


def _pieces(pin: Pin) -> bool:
    return bool(pin.row and pin.row.pieces)


def _minor(version: str | None) -> tuple[int, ...]:
    return Version(version or "0").release[:2]


def _for_python(pin: Pin, target: Revision, support: pythons.Support) -> Decision:
    row = pin.row
    used = pythons.of_marker(pin.marker) or (row.pythons if row else ())
    dropped = support.dropped(used) if target.version else []
    lacking = f"{support.requirement} has no wheel for Python {', '.join(dropped)}"
    if dropped and set(dropped) == set(used):
        return Decision(pin, "stay", lacking)
    if dropped and row and row.exclude and row.pieces:
        return Decision(pin, "add", f"{lacking}, which keeps {pin.value}", tuple(dropped))
    if dropped and row:
        return Decision(pin, "move", f"{lacking}, which this job also runs on")
    if row and row.label and _minor(pin.version) != _minor(target.version):
        if row.is_called:
            return Decision(pin, "add", f"other places ask for the factor {row.label} by name")
        renamed = f"the factor {row.label} is renamed, since it now installs {target.name}"
        return Decision(pin, "move", renamed)
    return Decision(pin, "move")


def _floors_only_test(
    selection: Selection, target: Revision, decisions: Sequence[Decision]
) -> Pin | None:
    """The row to keep, if without it nothing would test the oldest version that is allowed."""
    floors = [each.floor for each in selection.usage.own_ranges if each.floor]
    floor = _minor(str(min(floors))) if floors else None
    if floor is None or floor == _minor(target.version):
        return None
    leaving = [each.pin for each in decisions if each.action == "move"]
    at_floor = [pin for pin in selection.usage.pins if _minor(pin.version) == floor]
    if any(pin not in leaving and (pin.row or pin.keeps_old) for pin in at_floor):
        return None
    rows = [pin for pin in at_floor if pin in leaving and _series(pin)]
    return max(rows, key=_pieces, default=None)


def _keeping_floor(decision: Decision, guard: Pin) -> Decision:
    if decision.pin != guard:
        return decision
    why = f"{guard.value} here is the only test of the oldest version that the project allows"
    return Decision(guard, "add" if _pieces(guard) else "stay", why)


def with_added_rows(
    source: Source, added: Sequence[Decision], changes: Sequence[Change], version: str
) -> Iterator[Change]:
    """One file's changes, with those inside an added row made in a copy of the row."""
    rows = [each.pin.row for each in added if each.pin.row]
    rest = list(changes)
    for (start, end), separator in sorted({piece for row in rows for piece in row.pieces}):
        inside = [change for change in rest if start <= change.span[0] <= change.span[1] <= end]
        rest = [change for change in rest if change not in inside]
        copy = spliced(source, inside, (start, end))
        # After the comment, if the row ends its line with one.
        at = source.end_of_line(end) if separator.startswith(("\r", "\n")) else end
        yield Change(source.path, (at, at), separator + copy)
    for each in added:
        if each.excluded and each.pin.row and each.pin.row.exclude:
            yield each.pin.row.exclude(list(each.excluded), version)
    yield from rest

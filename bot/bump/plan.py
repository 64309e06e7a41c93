"""A bump on paper: where the pins go, what changed upstream, and which edits that takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.bump.pinned import Pinned
from bot.git.checkout import Edits
from bot.pins.plan import plan_move
from bot.upstream.changes import Changes

#: A place in the project, such as "setup.py:12", and what there is to say about it.
Remark = tuple[str, str]


@dataclass(frozen=True)
class Plan:
    #: The commit to build on, with the old pin.
    base: Pinned
    changes: Changes
    edits: Edits = field(default_factory=dict)
    #: Each place that still names an old state, and why.
    left_alone: Sequence[Remark] = ()
    #: The upstream commits that a retreat stops short of.
    blocked_by: Sequence[str] = ()


def plan_update(base: Pinned, changes: Changes, blocked_by: Sequence[str] = ()) -> Plan:
    formats = (changes.spec.opset[1], changes.spec.ir_version[1])
    move = plan_move(base.selection, changes.new, formats=formats)
    edits, left = move.edits, move.left
    blockers = [base.upstream.resolve(ref).commit or ref for ref in blocked_by]
    return Plan(base, changes, edits, left, blockers)

"""Recognises `assert ok` and `if bad: raise` in bytecode, which spares a run of the other side.

A wrong guess is safe: the condition is checked when the exported model runs.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Sequence
from types import CodeType

_ENDS = ("RAISE", "RETURN", "YIELD")


@functools.lru_cache(4096)
def raising_answer(code: CodeType, offset: int) -> bool | None:
    """The answer at which the instruction at this offset leads straight to a `raise`, if any."""
    instructions = list(dis.get_instructions(code))
    if any(x.opname == "CHECK_EXC_MATCH" for x in instructions):  # it may catch its own error
        return None
    start = sum(x.offset <= offset for x in instructions) - 1
    rest = [x for x in instructions[start:] if x.opname not in ("TO_BOOL", "EXTENDED_ARG")]
    # Lists and shapes are compared by asking whether their elements are equal.
    is_inverted = rest[0].opname == "COMPARE_OP" and rest[0].argval == "!="
    if rest[0].opname == "COMPARE_OP" and rest[0].argval in ("==", "!="):
        rest = rest[1:]
    jump = rest[0]
    if not (jump.opname.startswith("POP_JUMP") and jump.opname.endswith(("TRUE", "FALSE"))):
        return None
    jumps_at = jump.opname.endswith("TRUE") != is_inverted
    if _raises(rest[1:]):
        return not jumps_at
    return jumps_at if _raises([x for x in instructions if x.offset >= jump.argval]) else None


def _raises(instructions: Sequence[dis.Instruction]) -> bool:
    ends = (x for x in instructions if x.opcode in dis.hasjrel or x.opname.startswith(_ENDS))
    return getattr(next(ends, None), "opname", None) == "RAISE_VARARGS"

"""Operators that changed upstream, and that this repository uses."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from bot.pins.source import Source
from bot.upstream.impact.finding import Impact
from bot.upstream.spec import Operator, SpecDiff

# What may stand before and after an operator's name; each pair is joined by a line feed.
_CONTEXT = re.compile(
    r"""(?s).*(["'])\n\1"""  # make_node("Resize", ...)
    r"|.*\b(?:g|op|ops|opset\w*)\.\n\("  # op.Resize(...)
    r"|.*\bonnx(?:::|\.)\n(?!\w)"  # onnx::Resize, onnx.Resize
    r"|.*\bONNX\nOp"  # ONNXResizeOp
    r"|.*= \n(?: ?<| \()"  # y = Resize <mode = "linear"> (x), in ONNX's text format
)


def operator_changes(spec: SpecDiff) -> dict[Operator, Impact]:
    """Each change that could reach a user of the operator, the gravest first."""
    changes = dict.fromkeys(spec.removed, ("removed", ""))
    for operator, how in spec.altered.items():
        if how == ["deprecated"]:
            changes[operator] = ("deprecated", "")
        elif not all(" gains " in phrase for phrase in how):  # more types break nobody
            changes[operator] = ("changed in place", "; ".join(how))
    changes |= dict.fromkeys(spec.new_version, ("new version", ""))
    return {
        operator: Impact("operator", str(operator), change, detail=detail)
        for operator, (change, detail) in changes.items()
    }


def operator_mentions(source: Source, names: Collection[str]) -> Iterator[tuple[str, int]]:
    text, longest_first = source.plain, sorted(names, key=lambda name: (-len(name), name))
    for match in re.finditer("|".join(longest_first), text) if names else ():
        start, end = match.span()
        before = text[max(start - 16, 0) : start].rpartition("\n")[2]
        after = text[end : end + 2].partition("\n")[0]
        if _CONTEXT.match(f"{before}\n{after}"):
            yield match[0], source.line_at(start)

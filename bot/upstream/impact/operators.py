"""Operators that changed upstream, and that this repository uses."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from bot.pins.source import Source
from bot.upstream.impact.finding import Impact, in_order
from bot.upstream.spec import Operator, SpecDiff

# What may stand before and after an operator's name; each pair is joined by a line feed.
_CONTEXT = re.compile(
    r"""(?s).*(["'])\n\1"""  # make_node("Resize", ...)
    r"|.*\b(?:g|op|ops|opset\w*)\.\n\("  # op.Resize(...)
    r"|.*\bonnx(?:::|\.)\n(?!\w)"  # onnx::Resize, onnx.Resize
    r"|.*\bONNX\nOp"  # ONNXResizeOp
    r"|.*= \n(?: ?<| \()"  # y = Resize <mode = "linear"> (x), in ONNX's text format
)
#: A model keeps the operators of the opset that it names, unless it asks ONNX for the newest.
_TAKES_NEWEST = re.compile(r"onnx_opset_version|\bmake_model\(")
_NARROWS = re.compile(r" loses |^deprecated|^(attribute|input|output) \w+ removed|^attribute \w+:")


def operator_changes(spec: SpecDiff) -> dict[Operator, Impact]:
    """Each change that could break a user of the operator, the gravest first."""
    changes = dict.fromkeys(spec.removed, ("removed", ""))
    for operator, how in spec.altered.items():
        if how == ["deprecated"]:
            changes[operator] = ("deprecated", "")
        elif not all(" gains " in phrase for phrase in how):  # more types break nobody
            changes[operator] = ("changed in place", "; ".join(how))
    for operator, how in spec.revised.items():
        if narrowing := list(filter(_NARROWS.search, how)):
            changes[operator] = ("new version", "; ".join(narrowing))
    return {
        operator: Impact("operator", str(operator), change, detail=detail)
        for operator, (change, detail) in changes.items()
    }


def operator_impact(spec: SpecDiff, sources: Iterable[Source]) -> list[Impact]:
    changes = operator_changes(spec)
    names = {operator.name for operator in changes}
    for source in sources if names else ():
        for name, line in _mentions(source, names):
            for operator, impact in changes.items():
                if operator.name == name and _reaches(impact, source):
                    impact.places.append((source.path, line))
    return [replace(item, places=in_order(item.places)) for item in changes.values() if item.places]


def _reaches(impact: Impact, source: Source) -> bool:
    if impact.change != "new version":
        return True
    names_its_opset = "opset_imports" in source.text and "onnx_opset_version" not in source.text
    return not names_its_opset and bool(_TAKES_NEWEST.search(source.text))


def _mentions(source: Source, names: Collection[str]) -> Iterator[tuple[str, int]]:
    text, longest_first = source.plain, sorted(names, key=lambda name: (-len(name), name))
    for match in re.finditer("|".join(longest_first), text):
        start, end = match.span()
        before = text[max(start - 16, 0) : start].rpartition("\n")[2]
        after = text[end : end + 2].partition("\n")[0]
        if _CONTEXT.match(f"{before}\n{after}"):
            yield match[0], source.line_at(start)

"""Makes sure that no assumption about a dynamic size is left silent."""

from __future__ import annotations

from collections.abc import Sequence

import sympy
import torch

from exporter.capture.dimensions import Dimension
from exporter.capture.sizes import Guard
from exporter.errors import ExportError
from exporter.graph import symbols
from exporter.graph.builder import Graph
from exporter.torch_private import expression


def readable(condition: sympy.Basic, dimensions: Sequence[Dimension]) -> str:
    named = condition.xreplace({d.symbol: sympy.Symbol(d.name) for d in dimensions})
    return f"{named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else str(named)


def refuse_fixed(guards: Sequence[Guard], dimensions: Sequence[Dimension]) -> None:
    for dimension in dimensions:
        is_fixed = expression(dimension.size).is_number and dimension.low != dimension.high
        if is_fixed and not dimension.optional:
            causes = [x for x in guards if dimension.symbol in x.condition.free_symbols] or guards
            cause = causes[-1] if causes else Guard(sympy.true, None, None)
            raise ExportError(
                f"dimension {dimension.name} is declared dynamic, "
                f"but the model fixes it to {dimension.example}",
                cause.operator,
                cause.location,
            )


def check_at_run_time(g: Graph, guards: Sequence[Guard], dimensions: Sequence[Dimension]) -> None:
    """Make the model fail, in a node named after the guard, on sizes that break one."""
    fixed = {d.symbol: sympy.Integer(d.example) for d in dimensions if expression(d.size).is_number}
    conditions = dict.fromkeys(guard.condition.xreplace(fixed) for guard in guards)
    zero = None
    for condition in conditions:
        if condition is sympy.true:
            continue
        # ONNX has no assertion, but an index out of range is an error.
        broken = g.cast(~symbols.evaluate(g, condition), torch.int64)
        check = g.Gather([0], broken)
        check.node.name = f"requires {readable(condition, dimensions)}"
        zero = check if zero is None else zero + check
    if zero is not None:
        g.main.outputs = [
            g.Reshape(x, g.Shape(x) + zero, allowzero=1).shaped(x.sizes, x.dtype)
            for x in g.main.outputs
        ]

"""Turns symbolic sizes into nodes. Each becomes a vector of length 1, ready to be concatenated."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sympy
import torch

from exporter.errors import ExportError
from exporter.graph.values import SYMBOLIC, Value
from exporter.torch_private import expression

if TYPE_CHECKING:
    from exporter.graph.nodes import Nodes

_FOLDS = {
    "Add": "Add",
    "Mul": "Mul",
    "Max": "Max",
    "Min": "Min",
    "And": "And",
    "Or": "Or",
    "Mod": "Mod",
    "PythonMod": "Mod",
    "Equality": "Equal",
    "StrictLessThan": "Less",
    "LessThan": "LessOrEqual",
    "StrictGreaterThan": "Greater",
    "GreaterThan": "GreaterOrEqual",
    "PowByNatural": "Pow",
}
_REAL = {
    "IntTrueDiv": "Div",
    "FloatTrueDiv": "Div",
    "FloatPow": "Pow",
    "ToFloat": "Identity",
    "OpaqueUnaryFn_sqrt": "Sqrt",
    "OpaqueUnaryFn_exp": "Exp",
    "OpaqueUnaryFn_log": "Log",
}
_TO_INTEGER = {
    "FloorToInt": "Floor",
    "floor": "Floor",
    "CeilToInt": "Ceil",
    "ceiling": "Ceil",
    "RoundToInt": "Round",
    "TruncToInt": "Identity",
}


def scalar(g: Nodes, number: Any) -> Value:
    if (value := g.recall(("scalar", expression(number)))) is not None:
        return value
    return g.op("Squeeze", evaluate(g, expression(number)), [0]).shaped(())


def vector(g: Nodes, items: Sequence[Any], dtype: torch.dtype) -> Value:
    """Concatenate numbers, symbolic numbers and one-element values."""
    parts = []
    for varies, group in itertools.groupby(items, lambda x: isinstance(x, (*SYMBOLIC, Value))):
        if not varies:
            parts.append(g.const(list(group), dtype))
            continue
        for x in group:
            part = g.op("Reshape", x, [1]) if isinstance(x, Value) else evaluate(g, expression(x))
            parts.append(g.cast(part, dtype))
    joined = parts[0] if len(parts) == 1 else g.op("Concat", *parts, axis=0)
    return joined.shaped([len(items)])


def evaluate(g: Nodes, expr: sympy.Basic) -> Value:
    if (value := g.recall(expr)) is None:
        value = g.scope.memo[expr] = _emit(g, expr)
    return value


def _emit(g: Nodes, expr: Any) -> Value:
    if expr.is_Atom:
        return _atom(g, expr)
    kind = type(expr).__name__
    if kind == "Piecewise":
        result = evaluate(g, expr.args[-1][0])
        for choice, condition in reversed(expr.args[:-1]):
            result = g.op("Where", evaluate(g, condition), evaluate(g, choice), result)
        return result

    args = [evaluate(g, arg) for arg in expr.args]
    is_real = kind in _REAL or (kind == "Pow" and not expr.is_integer)
    if is_real or any(arg.dtype.is_floating_point for arg in args):
        args = [g.cast(arg, torch.float64) for arg in args]
    return _function(g, expr, args)


def _atom(g: Nodes, expr: Any) -> Value:
    if expr in (sympy.true, sympy.false):
        return g.const([bool(expr)])
    if expr.is_Integer:
        return g.const([int(expr)])
    if expr.is_number:
        return g.const([float(expr)], torch.float64)
    if expr not in g.symbols:
        raise ExportError("a size depends on data in a way that the graph cannot recompute")
    return g.symbols[expr]()


def _function(g: Nodes, expr: Any, args: list[Value]) -> Value:
    kind = type(expr).__name__
    if kind in _FOLDS:
        return functools.reduce(functools.partial(g.op, _FOLDS[kind]), args)
    if kind in _REAL:
        return g.op(_REAL[kind], *args)
    if kind in _TO_INTEGER:
        return g.cast(g.op(_TO_INTEGER[kind], g.cast(args[0], torch.float64)), torch.int64)
    if kind in ("Pow", "Abs", "Not", "Identity"):
        return g.op(kind, *args)
    if kind == "ITE":
        return (args[0] & args[1]) | (~args[0] & args[2])
    if kind == "Unequality":
        return ~g.op("Equal", *args)
    if kind in ("FloorDiv", "CleanDiv") and args[0].dtype == torch.int64:
        exact = kind == "CleanDiv" or all(arg.is_nonnegative for arg in expr.args)
        return (args[0] if exact else args[0] - g.op("Mod", *args)) / args[1]
    raise ExportError(f"the size expression {expr} is not supported")

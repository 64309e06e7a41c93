"""Applies one registered rule to one operator call."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import torch

from exporter.capture.aliases import slot_of
from exporter.capture.schemas import STORAGE_OPTIONS, Operator, describe, leaves, map_arguments
from exporter.errors import ExportError
from exporter.graph import dtypes
from exporter.graph.builder import Graph
from exporter.graph.values import SYMBOLIC, Value
from exporter.registry import Rule
from exporter.torch_private import decomposition_table, expression

if TYPE_CHECKING:
    from exporter.capture.recorder import Recorder

_NUMBERS = (bool, int, float, *SYMBOLIC)
_PLAIN = {torch.SymInt: 1, torch.SymFloat: 1.0, torch.SymBool: True}
# Their schemas promise a new tensor, but outside training they return the input itself.
_MAY_RETURN_INPUT = {
    f"aten::{kind}dropout" for kind in ("", "feature_", "alpha_", "feature_alpha_")
}


def apply(recorder: Recorder, rule: Rule, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    g = recorder.g
    outer = g.active_lowerings, g.outs
    g.active_lowerings += (rule.name,)
    try:
        run = _lower if rule.kind == "lowering" else _compose
        return run(recorder, rule, func, args, kwargs)
    finally:
        g.active_lowerings, g.outs = outer


def _arguments(rule: Rule, op: Operator, args: Any, kwargs: Any) -> tuple[list[Any], Any]:
    args, kwargs = op.bind(args, kwargs)
    if kwargs.get("layout") not in (None, torch.strided):
        raise ExportError("only dense tensors are supported")
    return args, {
        k: x for k, x in kwargs.items() if k in rule.parameters or k not in STORAGE_OPTIONS
    }


def infer(recorder: Recorder, rule: Rule | None, func: Any, args: Any, kwargs: Any) -> Any:
    meta = None if rule is None else rule.meta
    if rule is not None and meta is not None:
        args, kwargs = _arguments(rule, describe(func), args, kwargs)
    return recorder.inference.results(func, args, kwargs, meta)


def _lower(recorder: Recorder, rule: Rule, func: Any, args: Any, kwargs: Any) -> Any:
    g, op = recorder.g, describe(func)
    results = infer(recorder, rule, func, args, kwargs)
    outs = leaves(results)
    if outs and all(_is_empty(out) for out in outs):
        values = [_empty(g, out) for out in outs]
    else:
        args, kwargs = _arguments(rule, op, args, kwargs)
        inputs, options = map_arguments(recorder.read, torch.Tensor, (args, kwargs))
        g.outs = outs
        if rule.promote is not None:
            dtype = _operand_type(rule, op, args, outs)
            for i in op.operands:
                inputs[i] = map_arguments(
                    lambda x: g.const(x, dtype), (Value, *_NUMBERS), inputs[i]
                )
        lowered = rule.function(g, *inputs, **options)
        if lowered is NotImplemented:
            return NotImplemented
        values = leaves(lowered)
    for out, value in zip(outs, values, strict=True):
        if isinstance(out, torch.Tensor):
            if out.is_complex() and not value.dtype.is_complex:
                value = g.cast(value, out.dtype.to_real()).shaped(None, out.dtype)
            recorder.bind(out, g.cast(value, out.dtype))
            define_sizes(g, out, value)
        elif isinstance(out, SYMBOLIC):
            recorder.sizes.values |= dict.fromkeys(expression(out).free_symbols, g.scope)
            _define_number(g, out, value)
    return results


def _is_empty(out: Any) -> bool:
    if not isinstance(out, torch.Tensor) or not any(
        isinstance(n, int) and n == 0 for n in out.shape
    ):
        return False
    return all(isinstance(n, int) or n.node.has_hint() for n in out.shape)


def _empty(g: Graph, out: torch.Tensor) -> Value:
    """Runtimes disagree about empty tensors, and there is nothing in one to compute."""
    shape = [*out.shape, 2] if out.is_complex() else out.shape
    return g.full(shape, 0, dtypes.stored(out.dtype))


def _operand_type(rule: Rule, op: Operator, args: list[Any], outs: list[Any]) -> torch.dtype:
    operands = [args[i] for i in sorted(op.operands)]
    if rule.promote == "common":
        return torch.result_type(*(_stand_in(x) for x in operands[:2]))
    dtype = outs[0].dtype
    if rule.promote == "opmath" or (dtype in dtypes.HALVES and any(map(_needs_float32, operands))):
        return dtypes.opmath(dtype)
    return dtype


def _stand_in(operand: Any) -> Any:
    if isinstance(operand, torch.Tensor):
        return torch.empty([1] * min(operand.ndim, 1), dtype=operand.dtype)
    return _PLAIN.get(type(operand), operand)


def _needs_float32(operand: Any) -> bool:
    """PyTorch keeps a scalar in float32 beside a half tensor, so half may not hold it."""
    if isinstance(operand, torch.Tensor):
        return operand.ndim == 0 and operand.dtype not in dtypes.HALVES
    if isinstance(operand, int | float):
        return operand != 0 and math.isfinite(operand) and not 1e-4 < abs(operand) < 65504
    return isinstance(operand, SYMBOLIC)


def define_sizes(g: Graph, tensor: torch.Tensor, value: Value) -> None:
    """Sizes that first appear in this result are read from it when the model runs."""
    for axis, size in enumerate(tensor.shape):
        if not isinstance(size, int) and (symbol := expression(size)).is_Symbol:
            g.symbols.setdefault(symbol, lambda a=axis: g.Shape(value, start=a, end=a + 1))


def _define_number(g: Graph, number: Any, value: Value) -> None:
    dtype = torch.float64 if isinstance(number, torch.SymFloat) else torch.int64
    g.scope.memo["scalar", expression(number)] = g.reshape(value, [])
    for symbol in expression(number).free_symbols:
        g.symbols.setdefault(symbol, lambda: g.cast(g.Reshape(value, [1]), dtype))


def _compose(recorder: Recorder, rule: Rule, func: Any, args: Any, kwargs: Any) -> Any:
    op = describe(func)
    start = next(recorder.serial)
    with recorder:
        if rule.kind == "parts":
            results = _by_parts(func, op, args, kwargs)
        elif rule.kind == "decomposition":
            results = decomposition_table[func](*args, **kwargs)
        else:
            bound, options = _arguments(rule, op, args, kwargs)
            results = rule.function(*bound, **options)
    if results is NotImplemented or op.written or op.name in _MAY_RETURN_INPUT:
        return results
    if op.is_view:
        if op.is_composite:
            return results
        views = infer(recorder, None, func, args, kwargs)  # for their strides
        for view, result in zip(leaves(views), leaves(results), strict=True):
            recorder.bind(view, recorder.read(result))
        return views

    seen = set()

    def own_memory(tensor: torch.Tensor) -> torch.Tensor:
        """The operator returns new tensors, even where its stand-in returns views."""
        slot = slot_of(recorder.track(tensor))
        if slot.view is None and slot.serial > start and slot not in seen:
            seen.add(slot)
            return tensor
        return recorder.wrap(recorder.read(tensor), tensor.device)

    return map_arguments(own_memory, torch.Tensor, results)


def _by_parts(func: Any, op: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
    args, kwargs = op.bind(args, kwargs)

    def run(index: int) -> Any:
        def part(x: Any) -> Any:
            if isinstance(x, torch.Tensor) and x.is_complex():
                return torch.view_as_real(x).select(-1, index)
            if isinstance(x, torch.Tensor):
                return torch.zeros_like(x) if index else x
            return (x.real, x.imag)[index]

        parts = [
            map_arguments(part, (torch.Tensor, int, float, complex), x)
            if i in op.operands or str(op.positional[i].type) == "number"
            else x
            for i, x in enumerate(args)
        ]
        parts, options = map_arguments(dtypes.stored, torch.dtype, (parts, kwargs))
        return func(*parts, **options)

    real, imaginary = run(0), run(1)
    if isinstance(real, torch.Tensor):
        return torch.complex(real, imaginary)
    return [torch.complex(a, b) for a, b in zip(real, imaginary, strict=True)]

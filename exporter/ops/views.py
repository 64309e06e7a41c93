"""Operators that return a view. Writes through them are handled in capture/aliases.py."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from exporter.authoring import (
    END,
    ExportError,
    Graph,
    Size,
    Value,
    by_parts,
    composite,
    holds,
    known,
    lowering,
    same_shape,
    unknown_size,
)


@lowering("alias", "detach", "lift_fresh", "prims::view_of")
def alias(g: Graph, x: Value) -> Value:
    return x


def _unsqueezed(x: torch.Tensor, dim: int) -> torch.Tensor:
    if not -x.ndim - 1 <= dim <= x.ndim:
        raise ExportError(f"axis {dim} is out of range for a tensor with {x.ndim} axes")
    shape, strides, dim = list(x.shape), list(x.stride()), dim % (x.ndim + 1)
    strides.insert(dim, shape[dim] * strides[dim] if dim < x.ndim else 1)
    shape.insert(dim, 1)
    return x.as_strided(shape, strides)


@lowering("unsqueeze", meta=_unsqueezed)
def unsqueeze(g: Graph, x: Value, dim: int) -> Value:
    return g.unsqueeze(x, dim)


def _squeezed_axes(x: Any, dims: Any) -> list[int]:
    rank = len(x.shape)
    dims = range(rank) if dims is None else [dims] if isinstance(dims, int) else dims
    return sorted(dim % rank for dim in dims if rank and holds(x.shape[dim] == 1))


def _squeezed(x: torch.Tensor, dims: Any = None) -> torch.Tensor:
    kept = [axis for axis in range(x.ndim) if axis not in _squeezed_axes(x, dims)]
    return x.as_strided([x.shape[a] for a in kept], [x.stride(a) for a in kept])


@lowering("squeeze.default|dim|dims", "prims::squeeze", meta=_squeezed)
def squeeze(g: Graph, x: Value, dims: Any = None) -> Value:
    axes = _squeezed_axes(x, dims)
    return g.Squeeze(x, axes) if axes else x


@lowering("permute", "prims::transpose")
def permute(g: Graph, x: Value, order: list[int]) -> Value:
    return g.permute(x, order)


@lowering("transpose.int", "t")
def transpose(g: Graph, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return g.permute(x, order)


def _expanded(x: torch.Tensor, sizes: list[Size], *, implicit: bool) -> torch.Tensor:
    added = len(sizes) - x.ndim
    shape, strides = list(sizes), [0] * len(sizes)
    for axis, (old, stride) in enumerate(zip(x.shape, x.stride(), strict=True), start=added):
        if known(sizes[axis] == -1) or known(sizes[axis] == old):
            shape[axis], strides[axis] = old, stride
        elif not known(old == 1):
            torch._check(sizes[axis] == old, lambda: f"cannot expand {x.shape} to {sizes}")
            strides[axis] = stride
    return x.as_strided(shape, strides)


@lowering("expand", meta=_expanded)
def expand(g: Graph, x: Value, _shape: Any, *, implicit: bool) -> Value:
    if same_shape(x.shape, g.out.shape):
        return x
    given = [None] * (g.out.ndim - x.rank) + list(x.shape)
    pairs = zip(given, g.out.shape, strict=True)
    return g.Expand(x, [1 if old is not None and known(old == new) else new for old, new in pairs])


def _clamped(bound: Size, length: Size) -> Size | None:
    """Where a slice's bound falls, as a formula for every length; None if its sign is unknown."""
    if isinstance(bound, int) and bound >= END:
        return length
    if not isinstance(bound, int) and not bound.node.has_hint() and not known(bound >= 0):
        return None
    if holds(bound >= 0):
        return bound if known(bound <= length) else torch.sym_min(bound, length)
    return _at_least_zero(bound + length)


def _at_least_zero(size: Size) -> Size:
    return size if known(size >= 0) else torch.sym_max(size, 0)


def _sliced(x: torch.Tensor, dim: int, start: Size, end: Size, step: Size) -> torch.Tensor:
    """PyTorch's own shape function assumes that the bounds are clamped as in the example."""
    if not known(step > 0) and step <= 0:
        raise ExportError("a slice's step must be positive")
    shape, strides = list(x.shape), list(x.stride())
    start = 0 if start is None else start
    # A start past the end leaves nothing either way, and clamping it doubles the formula's length.
    first = start if known(start >= 0) else _clamped(start, shape[dim])
    last = _clamped(END if end is None else end, shape[dim])
    if first is None or last is None:
        shape[dim] = unknown_size()
        return x.new_empty(shape)
    span = _at_least_zero(last - first)
    shape[dim] = span if known(step == 1) else (span + step - 1) // step
    offset = x.storage_offset() + first * strides[dim]
    strides[dim] *= step
    return x.as_strided(shape, strides, offset)


@lowering("slice.Tensor", meta=_sliced)
def slice_(g: Graph, x: Value, dim: int, start: Size, end: Size, step: Size) -> Value:
    if same_shape(x.shape, g.out.shape):
        return x
    return g.slice(x, dim, 0 if start is None else start, END if end is None else end, step)


def _selected(x: torch.Tensor, dim: int, index: Size) -> torch.Tensor:
    if known(index >= x.shape[dim]) or known(index < -x.shape[dim]):
        raise ExportError(f"index {index} is out of range for an axis of length {x.shape[dim]}")
    shape, strides = list(x.shape), list(x.stride())
    length, stride = shape.pop(dim), strides.pop(dim)
    if known(index >= 0) or known(index < 0):
        position = index if known(index >= 0) else index + length
        return x.as_strided(shape, strides, x.storage_offset() + position * stride)
    return x.new_empty_strided(shape, strides)


@lowering("select.int", meta=_selected)
def select(g: Graph, x: Value, dim: int, index: Size) -> Value:
    return g.Gather(x, index, axis=dim)


@lowering("split.Tensor", "split_with_sizes", "unsafe_split.Tensor", "unsafe_split_with_sizes")
def split(g: Graph, x: Value, _sizes: Any, dim: int) -> list[Value]:
    if len(g.outs) == 1:
        return [x]
    return g.Split(x, [out.shape[dim] for out in g.outs], axis=dim, outputs=len(g.outs))


@lowering("unbind.int")
def unbind(g: Graph, x: Value, dim: int) -> list[Value]:
    return [g.Gather(x, index, axis=dim) for index in range(len(g.outs))]


def _positions(g: Graph, shape: list[Size], strides: list[Size], offset: Size) -> Value:
    positions = g.const(offset)
    for size, stride in zip(shape, strides, strict=True):
        positions = g.unsqueeze(positions, -1) + g.arange(size) * stride
    return positions


@lowering("as_strided")
def as_strided(
    g: Graph, storage: Value, shape: list[Size], strides: list[Size], offset: Size
) -> Value:
    return g.Gather(storage, _positions(g, shape, strides, offset))


@lowering("unfold")
def unfold(g: Graph, x: Value, dim: int, size: int, step: int) -> Value:
    if not x.rank:
        return g.reshape(x, g.out.shape)
    dim %= x.rank
    windows = g.Gather(x, _positions(g, [g.out.shape[dim], size], [step, 1], 0), axis=dim)
    return g.permute(windows, [*range(dim + 1), *range(dim + 2, x.rank + 1), dim + 1])


@lowering("diagonal")
def diagonal(g: Graph, x: Value, offset: int, first: int, second: int) -> Value:
    first, second = first % x.rank, second % x.rank
    others = [axis for axis in range(x.rank) if axis not in (first, second)]
    rows, columns = x.shape[first], x.shape[second]
    flat = g.reshape(g.permute(x, [*others, first, second]), [*g.out.shape[:-1], rows * columns])
    start = offset if offset >= 0 else -offset * columns
    return g.Gather(flat, _positions(g, [g.out.shape[-1]], [columns + 1], start), axis=-1)


@lowering("view.dtype")
def view_dtype(g: Graph, x: Value, dtype: torch.dtype) -> Any:
    is_integer = not (x.dtype.is_floating_point or dtype.is_floating_point or dtype == torch.bool)
    return (
        x
        if dtype == x.dtype or (is_integer and dtype.itemsize == x.dtype.itemsize)
        else NotImplemented
    )


@composite("prims::broadcast_in_dim")
def broadcast_in_dim(x: torch.Tensor, shape: list[Size], dims: list[int]) -> torch.Tensor:
    for axis in itertools.filterfalse(dims.__contains__, range(len(shape))):
        x = x.unsqueeze(axis)
    return x.expand(shape)


by_parts(
    "view",
    "_unsafe_view",
    "_reshape_alias",
    "alias",
    "detach",
    "unsqueeze",
    "squeeze.default|dim|dims",
    "permute",
    "transpose.int",
    "t",
    "expand",
    "slice.Tensor",
    "select.int",
    "split.Tensor",
    "split_with_sizes",
    "unbind.int",
    "unfold",
    "diagonal",
)

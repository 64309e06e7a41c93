"""What the matrix factorisations share. They work in float64 on whole batches, in a Loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from exporter.authoring import Graph, Size, Value


def factored_shapes(x: torch.Tensor, **_: Any) -> tuple[torch.Tensor, ...]:
    """The factors in column-major order, the pivots and `info`."""
    pivots = x.new_empty([*x.shape[:-2], torch.sym_min(*x.shape[-2:])], dtype=torch.int32)
    return x.new_empty(x.mT.shape).mT, pivots, pivots.new_empty(x.shape[:-2])


def solution_shape(a: torch.Tensor, b: torch.Tensor, **_: Any) -> torch.Tensor:
    return b.new_empty([*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.mT.shape[-2:]]).mT


def widened(g: Graph, x: Value, batch: Sequence[Size] | None = None) -> Value:
    x = g.cast(x, torch.float64)
    return x if batch is None else g.expand(x, [*batch, *x.shape[-2:]])


def transposed(g: Graph, x: Value) -> Value:
    return g.movedim(x, -1, -2)


def down(g: Graph, count: Size) -> Value:
    """Row numbers, as a column."""
    return g.unsqueeze(g.arange(count), 1)


def row(g: Graph, x: Value, k: Value) -> Value:
    return g.Gather(x, [k], axis=-2)


def column(g: Graph, x: Value, k: Value) -> Value:
    return g.Gather(x, [k], axis=-1)


def swapped(g: Graph, places: Value, first: Value, second: Value) -> Value:
    return g.Where(g.Equal(places, first), second, g.Where(g.Equal(places, second), first, places))


def total(g: Graph, x: Value, *axes: int) -> Value:
    return g.ReduceSum(x, list(axes))


def identity(g: Graph, shape: Sequence[Size]) -> Value:
    ones = g.cast(g.Equal(down(g, shape[-2]), g.arange(shape[-1])), torch.float64)
    return g.expand(ones.shaped(shape[-2:]), shape)


def mirrored(g: Graph, x: Value, upper: bool) -> Value:
    """The symmetric matrix that one triangle of `x` stands for."""
    is_given = down(g, x.shape[-1]) >= g.arange(x.shape[-1])
    pair = [x, transposed(g, x)]
    return g.Where(is_given, *(pair[::-1] if upper else pair)).shaped(x.shape)


def first_failure(g: Graph, failed: Value) -> Value:
    """LAPACK's `info`: the first true place along the last axis, counted from 1, or else 0."""
    flags = g.cast(failed, torch.int32)
    flags = g.Concat(g.ReduceSum(flags, [-1]) * 0, flags, axis=-1)
    return g.ArgMax(flags, axis=-1, keepdims=0)


def diagonal(g: Graph, x: Value) -> Value:
    return g.call(torch.diagonal, x, 0, -2, -1)


def magnitude(g: Graph, x: Value, *axes: int) -> Value:
    """A power of two near the largest element, to divide by so that squares stay in range."""
    peak = g.Max(g.ReduceMax(g.Abs(x), list(axes)), 1e-300)
    return g.Pow(g.const(2, x.dtype), g.Floor(g.Log(peak) * 1.4426))

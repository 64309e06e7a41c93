"""The LDL factorisation of symmetric matrices, with LAPACK's Bunch-Kaufman pivots and layout.

A 2-by-2 block of D has a negative pivot in both of its rows.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from exporter.authoring import Graph, Value, known, lowering
from exporter.ops.matrices import (
    column,
    diagonal,
    down,
    factored_shapes,
    first_failure,
    mirrored,
    row,
    solution_shape,
    swapped,
    total,
    widened,
)

#: The threshold that minimises the growth of elements.
_ALPHA = (1 + math.sqrt(17)) / 8


def _taken(g: Graph, x: Value, positions: Value, axis: int, shape: Any) -> Value:
    return g.GatherElements(x, g.Expand(positions, list(shape)), axis=axis)


def _pivot(g: Graph, a: Value, k: Value) -> tuple[Value, Value]:
    """The row to bring up, and whether it joins row k in a block."""
    rows, sizes = down(g, a.shape[-1]), g.Abs(a)
    below = g.Where(rows > k, column(g, sizes, k), 0)
    head, peak = row(g, column(g, sizes, k), k), g.ReduceMax(below, [-2])
    rival = g.ArgMax(below, axis=-2)
    line = _taken(g, sizes, rival, -1, [*a.shape[:-1], 1])
    rival_peak = g.ReduceMax(g.Where((rows < k) | g.Equal(rows, rival), 0, line), [-2])
    moves = (head < peak * _ALPHA) & (head < peak * (peak / rival_peak) * _ALPHA)
    is_block = moves & (g.GatherElements(line, rival, axis=-2) < rival_peak * _ALPHA)
    return g.Where(moves, rival, k), is_block


@lowering("linalg_ldl_factor_ex", meta=factored_shapes)
def ldl_factor(g: Graph, x: Value, **_: bool) -> list[Value]:
    count, batch = x.shape[-1], x.shape[:-2]
    rows, columns = down(g, count), g.arange(count)
    pivots = g.full([*batch, 1, count], 0, torch.int64)
    if known(count == 0):
        return [x, g.Squeeze(pivots, [-2]), g.full(batch, 0, torch.int32)]

    def eliminate(k: Value, before: Value, pivots: Value) -> list[Value]:
        source, is_block = _pivot(g, before, k)
        last, following = k + g.cast(is_block, torch.int64), g.Min(k + 1, count - 1)
        a = _taken(g, before, swapped(g, rows, last, source), -2, x.shape)
        a = _taken(g, a, swapped(g, columns, last, source), -1, x.shape)
        u, v = column(g, a, k), column(g, a, following)
        p, q, r = row(g, u, k), row(g, u, following), row(g, v, following)
        single = u / g.Where(g.Equal(p, 0), 1, p)
        first = g.Where(is_block, (u * r - v * q) / (p * r - q * q), single)
        second = g.Where(is_block, (v * p - u * q) / (p * r - q * q), 0)
        rest = a - first * row(g, a, k) - second * row(g, a, following)
        rest = g.Where(g.Equal(columns, k), first, g.Where(g.Equal(columns, last), second, rest))
        is_done = column(g, pivots, k) < 0  # as the second row of a block
        is_kept = is_done | (columns < k)
        marks = g.Where(is_block, -1 - source, source + 1)
        return [
            g.Where(is_kept, before, g.Where(rows > last, rest, a)),
            g.Where(is_kept | (columns > last), pivots, marks),
        ]

    factors, pivots = g.loop(count, eliminate, [mirrored(g, widened(g, x), False), pivots])
    pivots = g.Squeeze(pivots, [-2])
    is_singular = ~(g.Abs(diagonal(g, factors)) > 0) & (pivots > 0)
    return [g.Trilu(factors, upper=0), pivots, first_failure(g, is_singular)]


@lowering("linalg_ldl_solve", meta=lambda factors, _, b, **__: solution_shape(factors, b))
def ldl_solve(g: Graph, factors: Value, pivots: Value, b: Value, *, hermitian: bool) -> Value:
    count, shape = factors.shape[-1], g.out.shape
    factors, rows = widened(g, factors), down(g, count)
    pivots = g.unsqueeze(g.cast(pivots, torch.int64), -1)
    in_block = g.cast(pivots < 0, torch.int64)
    opens = in_block * g.Mod(g.CumSum(in_block, -2), 2)
    lasts, partners = rows + opens, rows + opens + opens - in_block
    sources = g.Where(partners < rows, rows, g.Abs(pivots) - 1)

    def exchanged(x: Value, k: Value) -> Value:
        return _taken(g, x, swapped(g, rows, row(g, lasts, k), row(g, sources, k)), -2, shape)

    def multipliers(k: Value) -> Value:
        return g.Where(rows > row(g, lasts, k), column(g, factors, k), 0)

    def forward(k: Value, x: Value) -> list[Value]:
        x = exchanged(x, k)
        return [x - multipliers(k) * row(g, x, k)]

    def backward(i: Value, x: Value) -> list[Value]:
        k = g.const(count - 1) - i
        return [exchanged(g.Where(g.Equal(rows, k), x - total(g, multipliers(k) * x, -2), x), k)]

    (x,) = g.loop(count, forward, [widened(g, b, shape[:-2])])
    own = g.unsqueeze(diagonal(g, factors), -1)
    theirs = g.GatherElements(own, partners, axis=-2)
    shared = g.GatherElements(mirrored(g, factors, False), partners, axis=-1)
    paired = theirs * x - shared * _taken(g, x, partners, -2, shape)
    x = g.Where(pivots < 0, paired / (own * theirs - shared * shared), x / own)
    return g.loop(count, backward, [x.shaped(shape)])[0]

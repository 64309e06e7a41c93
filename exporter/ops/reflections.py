"""QR factorisation by Householder reflections, with LAPACK's choice of signs."""

from __future__ import annotations

from typing import Any

import torch

from exporter.authoring import Graph, Value, composite, known, lowering
from exporter.ops.matrices import (
    column,
    down,
    factored_shapes,
    magnitude,
    row,
    total,
    transposed,
    widened,
)

Tensor = torch.Tensor


def _reflector(g: Graph, below: Value, rows: Value, k: Value) -> Value:
    return g.Where(rows > k, below, g.cast(g.Equal(rows, k), below.dtype))


def _reflected(g: Graph, x: Value, v: Value, tau: Value) -> Value:
    return x - v * (tau * total(g, v * x, -2))


def _factored_shapes(x: Tensor) -> tuple[Tensor, Tensor]:
    factors, pivots, _ = factored_shapes(x)
    return factors, pivots.to(x.dtype)


@lowering("geqrf", meta=_factored_shapes)
def geqrf(g: Graph, x: Value) -> list[Value]:
    rows, columns, count = down(g, x.shape[-2]), g.arange(x.shape[-1]), g.outs[1].shape[-1]

    def reflect(k: Value, a: Value, taus: Value) -> list[Value]:
        whole = column(g, a, k)
        head, live = row(g, whole, k), g.Where(rows < k, 0, whole)
        scale = magnitude(g, live, -2)
        length = g.Sqrt(total(g, (live / scale) * (live / scale), -2)) * scale
        is_done = g.Equal(total(g, g.Where(rows > k, g.Abs(whole), 0), -2), 0)
        is_negative = (head < 0) | (g.Reciprocal(head) < 0)
        beta = g.Where(is_done, head, g.Where(is_negative, length, -length))
        tau = g.Where(is_done, 0, (beta - head) / beta)
        v = _reflector(g, whole / g.Where(is_done, 1, head - beta), rows, k)
        stored = g.Where(rows > k, v, g.Where(rows < k, whole, beta))
        a = g.Where(columns > k, _reflected(g, a, v, tau), g.Where(columns < k, a, stored))
        return [a, g.Where(g.Equal(g.arange(count), k), g.Squeeze(tau, [-1]), taus)]

    return g.loop(count, reflect, [widened(g, x), g.full(g.outs[1].shape, 0, torch.float64)])


@lowering("ormqr", meta=lambda _a, _taus, x, *_: x.new_empty(x.mT.shape).mT)
def ormqr(g: Graph, a: Value, taus: Value, x: Value, left: bool, transpose: bool) -> Value:
    count, rows = taus.shape[-1], down(g, a.shape[-2])
    if known(count == 0):
        return x
    a, taus, x = widened(g, a), g.unsqueeze(widened(g, taus), -2), widened(g, x)

    def reflect(i: Value, product: Value) -> list[Value]:
        k = i if transpose == left else g.const(count - 1) - i
        return [_reflected(g, product, _reflector(g, column(g, a, k), rows, k), column(g, taus, k))]

    (product,) = g.loop(count, reflect, [x if left else transposed(g, x)])
    return product if left else transposed(g, product)


def _leading_columns(a: Tensor, taus: Tensor, width: Any) -> Tensor:
    ones = torch.eye(a.shape[-2], width, dtype=a.dtype, device=a.device)
    return torch.ormqr(a, taus, ones.expand(*a.shape[:-2], -1, -1))


@composite("linalg_householder_product")
def householder_product(a: Tensor, taus: Tensor) -> Tensor:
    return _leading_columns(a, taus, a.shape[-1])


@composite("linalg_qr")
def qr(x: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    a, taus = torch.geqrf(x.double())
    width = x.shape[-2] if mode == "complete" else taus.shape[-1]
    q = x.new_empty(0) if mode == "r" else _leading_columns(a, taus, width).to(x.dtype)
    return q, a.index_select(-2, torch.arange(width, device=x.device)).triu().to(x.dtype)

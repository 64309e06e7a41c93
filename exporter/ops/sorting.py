"""Sorting, order statistics and binary search. NaN is largest, and ties keep their order."""

from __future__ import annotations

import math
from typing import Any

import torch

from exporter.authoring import ExportError, Graph, Size, Value, composite, holds, known, lowering
from exporter.ops.reductions import unless_nan

Tensor = torch.Tensor


@lowering("topk")
def topk(g: Graph, x: Value, count: Size, dim: int, largest: bool, *_: bool) -> list[Value]:
    if not x.rank:
        return [x, g.const(0)]

    def first(keys: Value, count: Size) -> list[Value]:
        return g.TopK(keys, [count], axis=dim, largest=int(largest), outputs=2)

    def with_nan() -> list[Value]:
        """NaN becomes infinity, and is told from real infinity by a first pass."""
        is_nan = g.IsNaN(x)
        grouped = first(g.cast(is_nan, x.dtype), x.shape[dim])[1]
        keys = g.GatherElements(g.Where(is_nan, math.inf, x), grouped, axis=dim)
        positions = g.GatherElements(grouped, first(keys, count)[1], axis=dim)
        return [g.GatherElements(x, positions, axis=dim), positions]

    if not x.dtype.is_floating_point:
        return first(x, count)
    return unless_nan(g, x, lambda: first(x, count), with_nan)  # TopK leaves NaN undefined


@lowering("sort.default|stable")
def sort(g: Graph, x: Value, dim: int = -1, descending: bool = False, **_: Any) -> list[Value]:
    return topk(g, x, x.shape[dim] if x.rank else 1, dim, descending)


def _picked(x: Tensor, dim: int, positions: Tensor, keepdim: bool) -> tuple[Tensor, Tensor]:
    values = x.gather(dim, positions)
    return (values, positions) if keepdim else (values.squeeze(dim), positions.squeeze(dim))


def _of_scalar(x: Tensor) -> tuple[Tensor, Tensor]:
    return x, torch.zeros_like(x, dtype=torch.int64)


@composite("kthvalue")
def kthvalue(x: Tensor, k: Size, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return _of_scalar(x)
    return _picked(x, dim, x.topk(k, dim, largest=False)[1].narrow(dim, k - 1, 1), keepdim)


@composite("nanmedian.dim")
def nanmedian(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return _of_scalar(x)
    numbers = (~x.isnan()).sum(dim, keepdim=True)
    middle = (torch.where(numbers == 0, x.shape[dim], numbers) - 1) // 2
    return _picked(x, dim, x.argsort(dim).gather(dim, middle), keepdim)


@composite("median.dim")
def median(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    if not x.ndim:
        return _of_scalar(x)
    # Sorting puts the first NaN right after the numbers.
    numbers = (~x.isnan()).sum(dim, keepdim=True)
    middle = torch.where(numbers < x.shape[dim], numbers, (x.shape[dim] - 1) // 2)
    return _picked(x, dim, x.argsort(dim).gather(dim, middle), keepdim)


def _of_all(statistic: Any, x: Tensor) -> Tensor:
    if known(x.numel() == 0):
        return x.new_full((), math.nan, dtype=torch.float64).to(x.dtype)
    return statistic(x.reshape(-1), 0, False)[0]


composite("median")(lambda x: _of_all(median, x))
composite("nanmedian")(lambda x: _of_all(nanmedian, x))


@composite("mode")
def mode(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    """The smallest of the commonest values, at its last position."""
    if not x.ndim:
        return _of_scalar(x)
    values, order = x.movedim(dim, -1).sort()
    places = torch.arange(x.shape[dim], device=x.device)
    opens_run = values != values[..., (places - 1).clamp_min(0)]
    run_lengths = places - (places * opens_run).cummax(-1)[0]
    positions = order.gather(-1, run_lengths.argmax(-1, keepdim=True))
    return _picked(x, dim, positions.movedim(-1, dim), keepdim)


def _quantile(x: Tensor, q: Any, dim: Any, keepdim: bool, method: str, skips_nan: bool) -> Tensor:
    if not isinstance(q, Tensor):
        if not 0 <= q <= 1:
            raise ExportError(f"the quantile {q} is not between 0 and 1")
        q = x.new_full((), q)
    reduced = range(x.ndim) if dim is None or not x.ndim else [dim % x.ndim]
    shape = [1 if a in reduced else n for a, n in enumerate(x.shape) if keepdim or a not in reduced]
    values = (x.reshape(-1) if dim is None or not x.ndim else x.movedim(dim, -1)).sort()[0]
    last = (~values.isnan()).sum(-1, keepdim=True) - 1
    ranks = q.reshape(-1) * last.clamp_min(0)
    if not skips_nan:
        ranks = torch.where(last < values.shape[-1] - 1, values.shape[-1] - 1, ranks)
    rounding = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
    if method in rounding:
        result = values.gather(-1, rounding[method](ranks).long())
    else:
        below, above = (values.gather(-1, r.long()) for r in (ranks, ranks.ceil()))
        result = below.lerp(above, 0.5 if method == "midpoint" else ranks - ranks.floor())
    return result.movedim(-1, 0).reshape([*q.shape, *shape])


@composite("quantile.default|scalar")
def quantile(x: Tensor, q: Any, dim: Any, keepdim: bool, *, interpolation: str) -> Tensor:
    return _quantile(x, q, dim, keepdim, interpolation, False)


@composite("nanquantile.default|scalar")
def nanquantile(x: Tensor, q: Any, dim: Any, keepdim: bool, *, interpolation: str) -> Tensor:
    return _quantile(x, q, dim, keepdim, interpolation, True)


def _positions_like(sequence: Tensor, x: Any, *, out_int32: bool, **_: Any) -> Tensor:
    shape = x.shape if isinstance(x, Tensor) else ()
    return sequence.new_empty(shape, dtype=torch.int32 if out_int32 else torch.int64)


@lowering("searchsorted.Tensor|Scalar", promote="common", meta=_positions_like)
def searchsorted(
    g: Graph, sequence: Value, x: Value, *, right: bool, side: Any, sorter: Any, **_: Any
) -> Value:
    """PyTorch's own bisection, so that NaN and unsorted sequences also give its answers."""
    length = sequence.shape[-1]
    low, high = (g.full(x.shape, n, torch.int64) for n in (0, length))
    if not holds(length > 0):
        return low
    if sorter is not None:
        sequence = g.GatherElements(sequence, sorter, axis=-1).shaped(sequence.shape)
    fetch = g.Gather if sequence.rank == 1 else g.GatherElements

    def halve(_: Value, span: Value, low: Value, high: Value) -> list[Value]:
        middle = (low + high) / 2
        probe = fetch(sequence, g.Min(middle, length - 1), axis=-1)
        stays_left = (probe > x if right or side == "right" else probe >= x) | g.Equal(low, high)
        return [span / 2, g.Where(stays_left, low, middle + 1), g.Where(stays_left, middle, high)]

    return g.loop(None, halve, [g.const(length), low, high], lambda span, *_: span > 0)[1]


@composite("bucketize.Tensor|Scalar")
def bucketize(x: Any, boundaries: Tensor, **options: Any) -> Tensor:
    return torch.searchsorted(boundaries, x, **options)

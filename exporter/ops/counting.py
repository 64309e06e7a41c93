"""Distinct values and histograms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from exporter.authoring import Graph, Size, Value, composite, known, lowering, unknown_size
from exporter.ops.sorting import topk

Tensor = torch.Tensor


def _distinct_shapes(x: Tensor, dim: int | None, inverse: bool, counts: bool) -> list[Tensor]:
    """Along a dimension, PyTorch's CPU kernels fill in the outputs that nobody asked for."""
    found = unknown_size() if not known(x.numel() == 0) else 0
    if dim is None:
        shapes: list[Any] = [[found], x.shape if inverse else [0], [found if counts else 0]]
    else:
        kept = [found if axis == dim % x.ndim else size for axis, size in enumerate(x.shape)]
        shapes = [kept, [x.shape[dim]], [found]]
    return [x.new_empty(shapes[0]), *(x.new_empty(s, dtype=torch.int64) for s in shapes[1:])]


def _lexical_order(g: Graph, rows: Value) -> Value:
    count, width = rows.shape
    if known(width == 1):
        return topk(g, g.reshape(rows, [count]), count, 0, False)[1]

    def by_column(i: Value, order: Value) -> list[Value]:
        keys = g.Gather(g.Gather(rows, -1 - i, axis=1), order).shaped([count])
        return [g.Gather(order, topk(g, keys, count, 0, False)[1])]

    return g.loop(width, by_column, [g.arange(count)])[0]


def _distinct(g: Graph, x: Value, dim: int | None, sort: bool) -> list[Value]:
    """ONNX's Unique is undefined for NaN, which PyTorch takes to differ from every value."""
    items = g.reshape(x, [math.prod(x.shape)]) if dim is None else g.movedim(x, dim, 0)
    count = items.shape[0]
    rows, places = g.reshape(items, [count, math.prod(items.shape[1:])]), g.arange(count)
    order = _lexical_order(g, rows) if sort else places
    rows = g.Gather(rows, order) if sort else rows
    differs = g.cast(~g.Equal(rows, g.Gather(rows, g.Max(places - 1, 0))), torch.int64)
    opens_run = (g.ReduceSum(differs, [1], keepdims=0) > 0) | g.Equal(places, 0)
    starts = g.Compress(places, opens_run, axis=0)
    values = g.Gather(items if dim is None else x, g.Gather(order, starts), axis=dim or 0)
    runs = g.CumSum(g.cast(opens_run, torch.int64), 0) - 1
    inverse = g.ScatterElements(runs, order, runs) if sort else runs
    counts = g.slice(g.Concat(starts, [count], axis=0), 0, 1) - starts
    results = [values, inverse if dim is not None else g.reshape(inverse, x.shape), counts]
    return [
        g.full([0], 0, out.dtype) if out.ndim == 1 and known(out.shape[0] == 0) else result
        for out, result in zip(g.outs, results, strict=False)
    ]


@lowering("_unique2", meta=lambda x, _, *wanted: _distinct_shapes(x, None, *wanted))
@lowering("_unique", meta=lambda x, _, inverse: _distinct_shapes(x, None, inverse, False)[:2])
def unique(g: Graph, x: Value, *_: bool) -> list[Value]:
    return _distinct(g, x, None, sort=True)


@lowering("unique_dim", meta=lambda x, dim, *_: _distinct_shapes(x, dim, True, True))
def unique_dim(g: Graph, x: Value, dim: int, *_: bool) -> list[Value]:
    return _distinct(g, x, dim, sort=True)


@lowering("unique_consecutive", meta=lambda x, a, b, dim: _distinct_shapes(x, dim, a, b))
def unique_consecutive(g: Graph, x: Value, _inverse: bool, _counts: bool, dim: Any) -> list[Value]:
    return _distinct(g, x, dim, sort=False)


@composite("bincount")
def bincount(x: Tensor, weights: Tensor | None, minlength: Size) -> Tensor:
    if known(x.numel() == 0):
        return x.new_zeros(minlength, dtype=torch.int64)
    x = x.long()
    if weights is None:
        weights = torch.ones_like(x)
    elif weights.dtype != torch.float32:
        weights = weights.double()
    length: Any = torch.cat([x + 1, x.new_full((1,), minlength)]).max().item()
    torch._check(length >= 0)
    return weights.new_zeros(length).scatter_add(0, x, weights)


def _outer_edges(x: Tensor, limits: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    if limits is None and not known(x.numel() == 0):
        low, high = x.min(), x.max()
    else:
        low, high = (x.new_full((), limit) for limit in limits or (0, 1))
    widening = (low == high).to(x.dtype) * margin
    return low - widening, high + widening


def _even_edges(x: Tensor, count: Size, limits: Sequence[float] | None) -> Tensor:
    """Rounded as PyTorch's linspace rounds, since that decides the bin of a value on an edge."""
    low, high = _outer_edges(x, limits, 0.5)
    step, places = ((high - low) / count).double(), torch.arange(count + 1, device=x.device)
    rising, falling = low.double() + step * places, high.double() - step * (count - places)
    return torch.where(places < (count + 1) // 2, rising, falling).to(x.dtype)


def _tally(bins: Tensor, inside: Tensor, weights: Tensor, count: Size) -> Tensor:
    totals = weights.new_zeros(count + 1).scatter_add(0, torch.where(inside, bins, count), weights)
    return totals[:count]


@composite("histc")
def histc(x: Tensor, count: int, low: Any, high: Any) -> Tensor:
    x = x.reshape(-1)
    limits = None if low == high and not known(x.numel() == 0) else (low, high)
    low, high = _outer_edges(x, limits, 1)
    bins = ((x - low) * count / (high - low)).long().clamp_max(count - 1)
    return _tally(bins, (x >= low) & (x <= high), torch.ones_like(bins), count).to(x.dtype)


@composite("_histogramdd_bin_edges")
def bin_edges(x: Tensor, counts: list[int], *, range: Any, **_: Any) -> list[Tensor]:
    return [
        _even_edges(x[..., axis], count, range and range[2 * axis : 2 * axis + 2])
        for axis, count in enumerate(counts)
    ]


@composite("_histogramdd_from_bin_tensors")
def histogram_of(x: Tensor, edges: list[Tensor], *, weight: Any, density: bool) -> Tensor:
    bins: Any = 0
    inside: Any = True
    volumes = x.new_ones(())
    for axis, marks in enumerate(edges):
        column, count = x[..., axis].reshape(-1), marks.shape[0] - 1
        place = torch.searchsorted(marks, column, right=True).clamp_max(count) - 1
        bins, inside = bins * count + place, (column >= marks[0]) & (column <= marks[-1]) & inside
        volumes = volumes.unsqueeze(-1) * marks.diff()
    weights = torch.ones_like(bins) if weight is None else weight.reshape(-1)
    totals = _tally(bins, inside, weights, volumes.numel()).to(x.dtype).reshape(volumes.shape)
    return totals / totals.sum() / volumes if density else totals


@composite("_histogramdd_from_bin_cts")
def even_histogram_of(x: Tensor, counts: list[int], *, range: Any, **options: Any) -> Tensor:
    return histogram_of(x, bin_edges(x, counts, range=range), **options)


@composite("histogram.bins_tensor")
def histogram(x: Tensor, edges: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
    return histogram_of(x.unsqueeze(-1), [edges], **options), edges


@composite("histogram.bin_ct")
def even_histogram(x: Tensor, count: int, *, range: Any, **options: Any) -> tuple[Tensor, Tensor]:
    return histogram(x, _even_edges(x, count, range), **options)

"""`embedding_bag`, with all four of its outputs."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from exporter.authoring import ExportError, Graph, Size, Value, composite, known, lowering, opmath

Tensor = torch.Tensor
_SUM, _MEAN, _MAX = range(3)


def _totals(rows: Tensor, bags: Tensor, count: Size) -> Tensor:
    """Rows that belong to no bag go to one more bag, which is dropped."""
    return rows.new_zeros(count + 1, *rows.shape[1:]).index_add(0, bags, rows)[:count]


def _bag_maxima(rows: Tensor, indices: Tensor, bags: Tensor, count: Size) -> tuple[Tensor, Tensor]:
    """A later row wins only if it is greater, so NaN counts in a bag's first row alone."""
    length, width = rows.shape
    places = torch.arange(length, device=rows.device)

    def first(candidates: Tensor) -> Tensor:
        blank = candidates.new_full((count + 1, *candidates.shape[1:]), length)
        return blank.index_reduce(0, bags, candidates, "amin")

    opens_bag = (first(places)[bags] == places).unsqueeze(1)
    keys = torch.where(rows.isnan(), torch.where(opens_bag, math.inf, -math.inf), rows)
    peaks = keys.new_full((count + 1, width), -math.inf).index_reduce(0, bags, keys, "amax")
    winners = first(torch.where(keys == peaks[bags], places.unsqueeze(1), length))[:count]
    pad = torch.constant_pad_nd  # an empty bag reads the added zero
    return pad(rows, [0, 0, 0, 1]).gather(0, winners), pad(indices, [0, 1])[winners]


class _Bags(NamedTuple):
    """The arguments of `_embedding_bag`."""

    weight: Any
    indices: Any
    offsets: Any
    scale_grad: bool
    mode: int
    sparse: bool
    scales: Any
    has_last_offset: bool
    padding_idx: int

    @property
    def bag_count(self) -> Size:
        return self.offsets.shape[0] - self.has_last_offset


def _is_fast(bags: _Bags) -> bool:
    """PyTorch's fast kernel records no owners, and is the one that stops at the last offset."""
    return (
        bags.mode == _SUM
        and bags.padding_idx < 0
        and bags.weight.dtype != torch.float64
        and bags.weight.stride(1) == 1
        and (bags.scales is None or bags.scales.stride(0) == 1)
    )


def _results(*arguments: Any) -> tuple[Tensor, ...]:
    bags = _Bags(*arguments)
    result = bags.weight.new_empty([bags.bag_count, bags.weight.shape[1]])
    owners = [0 if _is_fast(bags) else bags.indices.numel()]
    winners = result.shape if bags.mode == _MAX else [bags.bag_count]
    dtype = torch.promote_types(bags.indices.dtype, bags.offsets.dtype)
    return result, *(result.new_empty(x, dtype=dtype) for x in (owners, [bags.bag_count], winners))


def _lesser_outputs(indices: Tensor, starts: Tensor, bags: _Bags, is_fast: bool) -> list[Tensor]:
    """The maxima, and the three outputs that PyTorch's CPU kernel makes for the gradient."""
    weight, count, padding_idx = bags.weight, starts.shape[0], bags.padding_idx
    owners = _totals(torch.ones_like(starts), starts, indices.shape[0]).cumsum(0) - 1
    members = owners if padding_idx < 0 else torch.where(indices == padding_idx, count, owners)
    sizes = _totals(torch.ones_like(members), members, count)
    maxima = winners = sizes = torch.zeros_like(starts) if bags.mode == _SUM else sizes
    if bags.mode == _MAX:
        rows = weight.index_select(0, indices).to(opmath(weight.dtype))
        maxima, winners = _bag_maxima(rows, indices, members, count)
    return [maxima, owners.new_empty(0) if is_fast else owners, sizes, winners]


def _reduced(g: Graph, bags: _Bags, indices: Value, edges: Value) -> Value:
    """The sum, mean or maximum of each bag's rows. `edges` are the bags' starts, then an end."""
    wide, scales = opmath(bags.weight.dtype), bags.scales
    scales = None if scales is None else g.Reshape(g.cast(scales, wide), [-1, 1])
    if bags.padding_idx >= 0:
        kept = ~g.Equal(indices, bags.padding_idx)
        edges = g.Gather(g.CumSum(g.Pad(g.cast(kept, torch.int64), [1, 0]), 0), edges)
        indices = g.Compress(indices, kept, axis=0)
        scales = None if scales is None else g.Compress(scales, kept, axis=0)
    # Runtimes dispute empty reductions and scans. So an empty bag reads one row, which is then
    # dropped, and so is one more bag at the end.
    starts = g.Unsqueeze(edges, [1])
    sizes = g.Pad(g.slice(starts, 0, 1) - g.slice(starts, 0, 0, -1), [0, 0, 1, 0])
    indices = g.Pad(indices, [0, 1])
    scales = None if scales is None else g.Pad(scales, [0, 0, 1, 0])

    def one_bag(start: Value, end: Value) -> list[Value]:
        rows = g.cast(g.Gather(bags.weight, g.Slice(indices, start, end)), wide)
        rows = rows if scales is None else rows * g.Slice(scales, start, end)
        return [g.op("ReduceMax" if bags.mode == _MAX else "ReduceSum", rows, [0], keepdims=0)]

    (result,) = g.scan(one_bag, [], [starts, starts + g.Max(sizes, 1)])
    result = result / g.cast(sizes, wide) if bags.mode == _MEAN else result
    return g.slice(g.Where(sizes > 0, result, 0), 0, 0, -1)


@lowering("_embedding_bag", meta=_results)
def embedding_bag(g: Graph, *arguments: Any) -> list[Value]:
    bags = _Bags(*arguments)
    length, count = math.prod(bags.indices.shape), bags.bag_count
    indices = g.reshape(g.cast(bags.indices, torch.int64), [length])
    edges = g.cast(bags.offsets, torch.int64)
    starts = g.slice(edges, 0, 0, count).shaped([count])
    is_fast = known(g.outs[1].shape[0] == 0)
    if not (is_fast and bags.has_last_offset):
        edges = g.Concat(starts, [length], axis=0)

    def lesser(indices: Tensor, starts: Tensor, weight: Tensor) -> list[Tensor]:
        return _lesser_outputs(indices, starts, bags._replace(weight=weight), is_fast)

    maxima, *rest = g.call(lesser, indices, starts, bags.weight)
    table = bags.weight.const
    if bags.mode == _MAX and (table is None or table.isnan().any()):
        return [maxima, *rest]
    return [_reduced(g, bags, indices, edges), *rest]


@composite("_embedding_bag_forward_only")
def embedding_bag_forward(*arguments: Any) -> tuple[Tensor, ...]:
    result, owners, sizes, winners = torch.ops.aten._embedding_bag(*arguments)
    if arguments[4] == _SUM:  # one zero for each offset, even the last
        sizes = winners = sizes.new_zeros(arguments[2].shape)
    return result, owners, sizes, winners


@composite("embedding_bag.default|padding_idx")
def embedding_bag_with_padding(*arguments: Any) -> tuple[Tensor, ...]:
    padding_idx, rows = arguments[8] if len(arguments) > 8 else None, arguments[0].shape[0]
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ExportError(f"padding_idx {padding_idx} is not one of the {rows} rows")
    return embedding_bag_forward(*arguments[:8], -1 if padding_idx is None else padding_idx % rows)

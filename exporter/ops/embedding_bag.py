"""`embedding_bag`, with all four of its outputs."""

from __future__ import annotations

import math
from typing import Any

import torch

from exporter.authoring import ExportError, Size, composite, opmath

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


@composite("_embedding_bag")
def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scale_grad: bool,
    mode: int,
    _sparse: bool,
    scales: Tensor | None,
    has_last_offset: bool,
    padding_idx: int,
) -> tuple[Tensor, ...]:
    """The three lesser outputs are those of PyTorch's CPU kernel, whatever the device."""
    index_type = torch.promote_types(indices.dtype, offsets.dtype)
    indices, offsets = indices.long().reshape(-1), offsets.long()
    length, count = indices.shape[0], offsets.shape[0] - has_last_offset
    starts = offsets[:count]
    owners = _totals(torch.ones_like(starts), starts, length).cumsum(0) - 1
    # PyTorch's fast kernel records no owners, and is the one that stops at the last offset.
    is_fast = (
        mode == _SUM
        and padding_idx < 0
        and weight.dtype != torch.float64
        and weight.stride(1) == 1
        and (scales is None or scales.stride(0) == 1)
    )
    bags = owners if padding_idx < 0 else torch.where(indices == padding_idx, count, owners)
    if is_fast and has_last_offset:
        bags = torch.where(torch.arange(length, device=bags.device) < offsets[-1], bags, count)

    rows = weight.index_select(0, indices).to(opmath(weight.dtype))
    sizes = (
        torch.zeros_like(starts) if mode == _SUM else _totals(torch.ones_like(bags), bags, count)
    )
    if mode == _MAX:
        result, winners = _bag_maxima(rows, indices, bags, count)
    else:
        rows = rows if scales is None else rows * scales.reshape(-1, 1)
        result, winners = _totals(rows, bags, count), sizes
    if mode == _MEAN:
        result = result / sizes.clamp_min(1).unsqueeze(1)
    lesser = owners.new_empty(0) if is_fast else owners, sizes, winners
    return result.to(weight.dtype), *(x.to(index_type) for x in lesser)


@composite("_embedding_bag_forward_only")
def embedding_bag_forward(*arguments: Any) -> tuple[Tensor, ...]:
    result, owners, sizes, winners = embedding_bag(*arguments)
    if arguments[4] == _SUM:  # one zero for each offset, even the last
        sizes = winners = sizes.new_zeros(arguments[2].shape)
    return result, owners, sizes, winners


@composite("embedding_bag.default|padding_idx")
def embedding_bag_with_padding(*arguments: Any) -> tuple[Tensor, ...]:
    padding_idx, rows = arguments[8] if len(arguments) > 8 else None, arguments[0].shape[0]
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ExportError(f"padding_idx {padding_idx} is not one of the {rows} rows")
    return embedding_bag_forward(*arguments[:8], -1 if padding_idx is None else padding_idx % rows)

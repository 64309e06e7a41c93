"""Operators that cut a tensor into runs of given lengths."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch

from exporter.authoring import composite, decompose

Tensor = torch.Tensor


@composite("tensor_split.tensor_indices_or_sections")
def tensor_split(x: Tensor, cuts: Tensor, dim: int) -> Any:
    if not cuts.ndim:  # the number of results must be known
        return x.tensor_split(int(cuts.item()), dim)
    edges = [0, *(cut.item() for cut in cuts), None]
    return [torch.ops.aten.slice(x, dim, a, b) for a, b in itertools.pairwise(edges)]


_SEGMENT_STARTS = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}


@composite("segment_reduce")
def segment_reduce(
    data: Tensor, reduce: str, *, lengths: Any, offsets: Any, axis: int, initial: Any, **_: Any
) -> Tensor:
    if offsets is None:
        offsets = torch.constant_pad_nd(lengths.cumsum(-1), [1, 0])
    axis, count = offsets.ndim - 1, offsets.shape[-1] - 1
    places = torch.arange(data.shape[axis], device=data.device).expand(data.shape[: axis + 1])
    # Segment 0 is what precedes the first offset, and the last one is what follows the last.
    segments = torch.searchsorted(offsets.long(), places, right=True)
    trailing = (..., *[None] * (data.ndim - axis - 1))
    shape = [*data.shape[:axis], count + 2, *data.shape[axis + 1 :]]
    start = data.new_full(shape, _SEGMENT_STARTS[reduce] if initial is None else initial)
    kind = {"mean": "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    result = start.scatter_reduce(axis, segments[trailing].expand(data.shape), data, kind)
    result = result.narrow(axis, 1, count)
    if reduce != "mean":
        return result
    sizes = offsets.diff()[trailing]
    return result / (sizes if initial is None else sizes.clamp_min(1))


decompose("_chunk_cat")

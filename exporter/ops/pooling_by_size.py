"""Pooling whose kernel comes from a dynamic size, as in `avg_pool2d(x, x.shape[2:])`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional as F

from exporter.authoring import known, replaces
from exporter.ops.pooling import Sweep, gathered_average, gathered_max, sweeps_of, with_lengths

Tensor = torch.Tensor


def _sized_sweeps(rank: int, *settings: Any) -> list[Sweep] | None:
    """The sweeps, if they depend on a dynamic size. The operators would fix such a size."""
    sweeps = sweeps_of(rank, *settings)
    is_fixed = all(isinstance(n, int) for s in sweeps for n in (s.kernel, s.stride, s.pad))
    return None if is_fixed else sweeps


def _covers_all(x: Tensor, sweeps: Sequence[Sweep]) -> bool:
    pairs = with_lengths(x, sweeps)
    return all(known(s.kernel == size) and known(s.reach + s.pad == size) for s, size in pairs)


def _average_by_size(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    sweeps = _sized_sweeps(rank, kernel_size, stride, padding, 1, ceil_mode)
    if sweeps is None:
        return NotImplemented
    if _covers_all(input, sweeps) and not divisor_override:
        return input.mean(list(range(-rank, 0)), keepdim=True)
    return gathered_average(input, sweeps, count_include_pad, divisor_override)


def _max_by_size(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    sweeps = _sized_sweeps(rank, kernel_size, stride, padding, dilation, ceil_mode)
    if sweeps is None:
        return NotImplemented
    if return_indices:
        return gathered_max(input, sweeps)
    if _covers_all(input, sweeps):
        return input.amax(list(range(-rank, 0)), keepdim=True)
    return gathered_max(input, sweeps)[0]


for _rank in (1, 2, 3):
    replaces(getattr(F, f"avg_pool{_rank}d"))(functools.partial(_average_by_size, _rank))
    replaces(*(getattr(module, f"max_pool{_rank}d") for module in (F, torch)))(
        functools.partial(_max_by_size, _rank)
    )

"""Pooling over windows that are gathered by position: adaptive and fractional pooling."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch

from exporter.authoring import Size, composite, for_symbolic_sizes, known, opmath

Tensor = torch.Tensor


def window_sum(x: Tensor, axis: int, starts: Tensor, ends: Tensor, width: Size) -> Tensor:
    """The sum of each window along a negative axis. No window is longer than `width`."""
    size = x.shape[axis]
    taps = starts.unsqueeze(1) + torch.arange(width, device=x.device)
    inside = (taps >= 0) & (taps < ends.clamp_max(size).unsqueeze(1))
    # What lies outside reads one added zero, which unlike a zero weight ignores infinities.
    padded = torch.constant_pad_nd(x.to(opmath(x.dtype)), [0, 0] * (-axis - 1) + [0, 1])
    return along(padded, axis, torch.where(inside, taps, size)).sum(axis)


def along(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """`x` with one axis replaced by the axes of `positions`."""
    return torch.ops.aten.index(x, [None] * (axis % x.ndim) + [positions])


def window_max(x: Tensor, positions: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each window's maximum and its flat index: the last NaN, or else the first maximum.

    `positions` has a tensor of (windows, taps) for each trailing axis of `x`, or one with the
    leading axes of `x` before those.
    """
    rank = len(positions)
    lead, plane = x.shape[:-rank], math.prod(x.shape[-rank:])
    index: Any = 0
    for axis, taps in enumerate(positions):
        spread = taps[(..., *[None] * 2 * axis, slice(None), slice(None))]
        index = index * x.shape[axis - rank] + spread[(..., *[None] * 2 * (rank - axis - 1))]
    if positions[0].ndim == 2:
        windows = along(x.flatten(-rank), -1, index)
    else:
        windows = x.flatten(-rank).gather(-1, index.flatten(len(lead))).view(index.shape)
    axes = list(range(1 - 2 * rank, 0, 2))
    peaks = windows.amax(axes, keepdim=True)
    merit = torch.where(windows.isnan(), index, torch.where(windows == peaks, ~index, -plane))
    best = merit.amax(axes)
    return peaks.squeeze(axes), torch.where(best < 0, ~best, best)


def _adaptive_windows(size: Size, count: Size, device: torch.device) -> tuple[Tensor, Tensor, Size]:
    steps = torch.arange(count, device=device) * size
    width = size // count + (0 if known(size % count == 0) else 2)
    return steps // count, (steps + (size + count - 1)) // count, width


def _even_kernel(x: Tensor, counts: list[Size]) -> list[int] | None:
    """The kernel, if all windows have the same fixed size."""
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if all(isinstance(n, int) and isinstance(k, int) and k and n % k == 0 for n, k in pairs):
        return [size // count for size, count in pairs]
    return None


@composite(
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "_adaptive_avg_pool2d",
    "_adaptive_avg_pool3d",
)
def adaptive_average(x: Tensor, counts: list[Size]) -> Tensor:
    rank = len(counts)
    pairs = list(zip(x.shape[-rank:], counts, strict=True))
    if all(known(count == 1) for count in counts):
        return x.mean(list(range(-rank, 0)), keepdim=True)
    if kernel := _even_kernel(x, counts):
        return getattr(torch.nn.functional, f"avg_pool{rank}d")(x, kernel)
    if any(known(count == 0) for count in counts):
        return x.new_empty([*x.shape[:-rank], *counts])
    result = x
    for axis, (size, count) in enumerate(pairs, start=-rank):
        if not known(size == count):
            starts, ends, width = _adaptive_windows(size, count, x.device)
            lengths = (ends - starts).view(count, *[1] * (-axis - 1))
            result = window_sum(result, axis, starts, ends, width) / lengths
    return result.to(x.dtype)


@composite("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max(x: Tensor, counts: list[Size]) -> tuple[Tensor, Tensor]:
    if any(known(count == 0) for count in counts):
        empty = x.new_empty([*x.shape[: -len(counts)], *counts])
        return empty, empty.long()
    positions = []
    for size, count in zip(x.shape[-len(counts) :], counts, strict=True):
        starts, ends, width = _adaptive_windows(size, count, x.device)
        taps = starts.unsqueeze(1) + torch.arange(width, device=x.device)
        positions.append(torch.minimum(taps, ends.unsqueeze(1) - 1))
    values, indices = window_max(x, positions)
    if all(known(count == 1) for count in counts):  # quicker, and the indices are seldom used
        values = x.amax(list(range(-len(counts), 0)), keepdim=True)
    elif kernel := _even_kernel(x, counts):
        values = getattr(torch, f"max_pool{len(counts)}d")(x, kernel)
    return values, indices


@for_symbolic_sizes(torch.adaptive_avg_pool1d)
def _adaptive_average_1d(input: Tensor, output_size: Any) -> Tensor:
    return adaptive_average(input, _counts(input, output_size, 1))


def _counts(x: Tensor, given: Any, rank: int) -> list[Size]:
    given = given if isinstance(given, list | tuple) else [given] * rank
    return [old if new is None else new for old, new in zip(x.shape[-rank:], given, strict=True)]


def _adaptive_max(
    rank: int, always_indices: bool, x: Tensor, output_size: Any, **options: bool
) -> Any:
    results = adaptive_max(x, _counts(x, output_size, rank))
    return results if always_indices or options["return_indices"] else results[0]


for _rank, _suffix in itertools.product((1, 2, 3), ("", "_with_indices")):
    for_symbolic_sizes(getattr(torch.nn.functional, f"adaptive_max_pool{_rank}d{_suffix}"))(
        functools.partial(_adaptive_max, _rank, bool(_suffix))
    )


@composite("fractional_max_pool2d", "fractional_max_pool3d")
def fractional_max(x: Tensor, kernel: list[int], counts: list[int], samples: Tensor) -> Any:
    rank = len(counts)
    samples = samples if x.ndim == rank + 2 else samples[0]
    positions = []
    for axis, (size, width, count) in enumerate(zip(x.shape[-rank:], kernel, counts, strict=True)):
        sample = samples[..., 1 - axis if rank == 2 else axis, None]  # in 2-D, width comes first
        steps = torch.arange(count, device=x.device)
        last = torch.full((), size - width, device=x.device, dtype=torch.int64)
        pace = last.to(x.dtype) / max(count - 1, 1)
        starts = ((steps + sample) * pace).long() - (sample * pace).long()
        starts = torch.where(steps == count - 1, last, starts)
        positions.append(starts.unsqueeze(-1) + torch.arange(width, device=x.device))
    return window_max(x, positions)

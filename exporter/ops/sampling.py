"""Sampling on a grid, and cutting images into patches."""

from __future__ import annotations

import itertools
import math
from typing import Any

import torch

from exporter.authoring import Graph, Size, Value, composite, for_symbolic_sizes, lowering, opmath
from exporter.ops.pooling_windows import along
from exporter.ops.resizing import cubic

Tensor = torch.Tensor
_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _brought_inside(place: Tensor, size: Size, padding: int, align_corners: bool) -> Tensor:
    if padding == _REFLECTION:
        low = 0 if align_corners else -0.5
        span = place.new_full((), size - align_corners).clamp_min(0.5)
        place = span - ((place - low).abs().fmod(2 * span) - span).abs() + low
    return place if padding == _ZEROS else place.clamp(0, size - 1)


def _taps(
    coordinate: Tensor, size: Size, mode: int, padding: int, align_corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """The positions that one coordinate reads, with their weights."""
    if align_corners:
        place = (coordinate + 1) / 2 * (size - 1)
    else:
        place = ((coordinate + 1) * size - 1) / 2
    if mode == _CUBIC:
        near = [place.floor() + shift for shift in range(-1, 3)]
        return [
            (_brought_inside(p, size, padding, align_corners), cubic((p - place).abs()))
            for p in near
        ]
    place = _brought_inside(place, size, padding, align_corners)
    if mode == _NEAREST:
        return [(place.round(), place.new_ones(()))]
    below = place.floor()
    return [(below, below + 1 - place), (below + 1, place - below)]


def _gathered_samples(x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    sizes, outside = x.shape[2:], math.prod(x.shape[2:])
    table = torch.constant_pad_nd(x.flatten(2), [0, 1])
    points = grid.flatten(1, -2).unsqueeze(1)
    per_axis = [_taps(points[..., -1 - axis], size, *settings) for axis, size in enumerate(sizes)]
    total: Any = 0
    for corner in itertools.product(*per_axis):
        index: Any = 0
        inside: Any = True
        for (place, _), size in zip(corner, sizes, strict=True):
            index, inside = index * size + place.long(), (place >= 0) & (place < size) & inside
        index = torch.where(inside, index, outside).expand(-1, x.shape[1], -1)
        total = total + table.gather(2, index) * math.prod(weight for _, weight in corner)
    return total.reshape(*x.shape[:2], *grid.shape[1:-1])


def _sampled(x: Tensor, grid: Tensor, *_: Any) -> Tensor:
    return x.new_empty(*x.shape[:2], *grid.shape[1:-1])


@lowering("grid_sampler", "grid_sampler_2d", "grid_sampler_3d", promote="opmath", meta=_sampled)
def grid_sampler(
    g: Graph, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    # Runtimes overflow on far points, and 8 is as far outside as any.
    if padding == _REFLECTION:
        tamed = g.Where(g.Abs(grid) < math.inf, grid, -1)
    else:
        tamed = g.Where(grid > -8, g.Min(grid, 8), -8)
    result = _samples(g, x, tamed.shaped(grid.shape), mode, padding, align_corners)
    if x.rank == 4 and (mode == _CUBIC or (mode, padding) == (_LINEAR, _ZEROS)):
        # Here PyTorch gives NaN for a point that is not finite.
        return result + g.Unsqueeze(g.ReduceSum(grid - grid, [-1], keepdims=0), [1])
    return result


def _samples(
    g: Graph, x: Value, grid: Value, mode: int, padding: int, align_corners: bool
) -> Value:
    # Runtimes differ on whether a point is padded before or after its taps are chosen.
    is_disputed = (mode == _CUBIC and padding != _ZEROS) or (mode, padding) == (
        _NEAREST,
        _REFLECTION,
    )
    if x.dtype == torch.float64 or is_disputed or (x.rank == 5 and not g.has_opset(20)):
        return g.call(_gathered_samples, x, grid, mode, padding, align_corners)
    prefix = "" if g.has_opset(20) else "bi"
    return g.GridSample(
        x,
        grid,
        mode=(f"{prefix}linear", "nearest", f"{prefix}cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=int(align_corners),
    )


@composite("affine_grid_generator")
def affine_grid(theta: Tensor, shape: list[Size], align_corners: bool) -> Tensor:
    matrix, sizes = theta.to(opmath(theta.dtype)), shape[2:]
    matrix = matrix[(slice(None), *[None] * len(sizes))]
    grid = matrix[..., -1]
    for axis, size in enumerate(reversed(sizes)):
        doubled = (2 * torch.arange(size, device=theta.device) + 1 - size).to(matrix.dtype)
        line = doubled / torch.sym_max(size - align_corners, 1)
        grid = grid + line[(..., *[None] * (axis + 1))] * matrix[..., axis]
    return grid.to(theta.dtype)


@for_symbolic_sizes(torch.nn.functional.affine_grid)
def _affine_grid_of_any_size(theta: Tensor, size: list[Size], align_corners: Any) -> Tensor:
    """PyTorch's check for the smallest size would assume which one that is."""
    return torch.affine_grid_generator(theta, size, bool(align_corners))


def _patch_positions(sizes: Any, device: torch.device, *settings: list[int]) -> Tensor:
    """Flat positions in the padded image, as (taps, patches)."""
    lines = []
    for size, kernel, gap, pad, stride in zip(sizes, *settings, strict=True):
        count = (size + 2 * pad - gap * (kernel - 1) - 1) // stride + 1
        starts = torch.arange(count, device=device) * stride
        lines.append(torch.arange(kernel, device=device).unsqueeze(1) * gap + starts)
    rows, columns = lines
    flat = rows[:, None, :, None] * (sizes[1] + 2 * settings[2][1]) + columns[None, :, None, :]
    return flat.flatten(2).flatten(0, 1)


@composite("im2col")
def im2col(x: Tensor, kernel: Any, gaps: Any, pads: Any, strides: Any) -> Tensor:
    padded = torch.constant_pad_nd(x, [pads[1], pads[1], pads[0], pads[0]])
    positions = _patch_positions(x.shape[-2:], x.device, kernel, gaps, pads, strides)
    return along(padded.flatten(-2), -1, positions).flatten(-3, -2)


def _added_patches(
    x: Tensor, sizes: Any, kernel: Any, gaps: Any, pads: Any, strides: Any
) -> Tensor:
    positions = _patch_positions(sizes, x.device, kernel, gaps, pads, strides).flatten()
    patches = x.unflatten(-2, (-1, math.prod(kernel))).flatten(-2)
    padded = [size + 2 * pad for size, pad in zip(sizes, pads, strict=True)]
    image = x.new_zeros(*patches.shape[:-1], math.prod(padded)).index_add(-1, positions, patches)
    return image.unflatten(-1, padded).narrow(-2, pads[0], sizes[0]).narrow(-1, pads[1], sizes[1])


def _folded(x: Tensor, sizes: Any, kernel: Any, *_: Any) -> Tensor:
    return x.new_empty(*x.shape[:-2], x.shape[-2] // math.prod(kernel), *sizes)


@lowering("col2im", meta=_folded)
def col2im(
    g: Graph, x: Value, sizes: Any, kernel: Any, gaps: Any, pads: Any, strides: Any
) -> Value:
    if opmath(x.dtype) != torch.float32 or x.rank == 2 or not g.has_opset(18):
        return g.call(_added_patches, x, sizes, kernel, gaps, pads, strides)
    return g.Col2Im(x, sizes, kernel, dilations=gaps, pads=[*pads, *pads], strides=strides)

"""Operators that copy, convert, join, repeat, pad or rearrange elements."""

from __future__ import annotations

from typing import Any

import torch

from exporter.authoring import (
    END,
    Graph,
    Size,
    Value,
    by_parts,
    composite,
    decompose,
    holds,
    known,
    lowering,
)


@lowering("clone", "lift_fresh_copy", "prims::clone")
def clone(g: Graph, x: Value) -> Value:
    return x


@lowering("_to_copy", "prims::convert_element_type")
def convert(g: Graph, x: Value, *_: Any) -> Value:
    """A device is no part of the graph, so only a change of type leaves a node."""
    return g.cast(x, g.out.dtype)


@composite("copy")
def copy(x: torch.Tensor, source: Any, _non_blocking: bool) -> torch.Tensor:
    if not isinstance(source, torch.Tensor):
        return torch.full_like(x, source)
    while source.ndim > x.ndim:
        source = source.squeeze(0)
    return source.to(x.device, x.dtype).expand(x.shape)


composite("copy", complex=True)(copy)


@lowering("cat", promote="result")
def cat(g: Graph, tensors: list[Value], dim: int) -> Value:
    parts = [x for x in tensors if x.rank == g.out.ndim and not known(x.shape[dim] == 0)]
    return parts[0] if len(parts) == 1 else g.Concat(*parts, axis=dim)


@lowering("stack", promote="result")
def stack(g: Graph, tensors: list[Value], dim: int) -> Value:
    return g.Concat(*(g.unsqueeze(x, dim) for x in tensors), axis=dim)


@lowering("repeat")
def repeat(g: Graph, x: Value, counts: list[Size]) -> Value:
    x = g.unsqueeze(x, *range(len(counts) - x.rank))
    return x if all(known(count == 1) for count in counts) else g.Tile(x, list(counts))


@lowering("flip", "prims::rev")
def flip(g: Graph, x: Value, dims: list[int]) -> Value:
    count = len(dims)
    return g.Slice(x, [-1] * count, [-END] * count, dims, [-1] * count) if x.rank and dims else x


@lowering("roll")
def roll(g: Graph, x: Value, shifts: list[Size], dims: list[int]) -> Value:
    shape = x.shape
    if not dims or not shape:
        x, dims = g.reshape(x, [g.out.numel()]), [0]
    lengths = x.shape
    for shift, dim in zip(shifts, dims, strict=True):
        cut = -shift % (lengths[dim] if known(lengths[dim] > 0) else torch.sym_max(lengths[dim], 1))
        x = g.Concat(g.slice(x, dim, cut), g.slice(x, dim, 0, cut), axis=dim)
    return g.reshape(x.shaped(lengths), shape)


@lowering("tril")
def tril(g: Graph, x: Value, offset: Size) -> Value:
    return g.Trilu(x, offset, upper=0)


@lowering("triu")
def triu(g: Graph, x: Value, offset: Size) -> Value:
    return g.Trilu(x, offset, upper=1)


def _pad(g: Graph, x: Value, widths: list[Size], mode: str, fill: Any = None) -> Value:
    """PyTorch lists pairs from the last axis on, and a negative width crops."""
    widths = [*widths, *[0] * (2 * x.rank - len(widths))]
    before, after = widths[-2::-2], widths[::-2]
    growth = [w if known(w >= 0) else torch.sym_max(w, 0) for w in (*before, *after)]
    if not all(known(w == 0) for w in growth):
        x = g.Pad(x, growth, *([] if fill is None else [fill]), mode=mode)
    for axis, (first, last) in enumerate(zip(before, after, strict=True)):
        if not (known(first >= 0) and known(last >= 0)):
            start = torch.sym_max(-first, 0)
            x = g.slice(x, axis, start, start + g.out.shape[axis])
    return x


def _padded(x: torch.Tensor, widths: list[Size], *_: Any) -> torch.Tensor:
    """Unlike PyTorch's shape function, this assumes nothing about the widths' signs."""
    shape = list(x.shape)
    for axis, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        shape[-1 - axis] += before + after
    return x.new_empty(shape)


@lowering("constant_pad_nd", meta=_padded)
def constant_pad(g: Graph, x: Value, widths: list[Size], fill: Any) -> Value:
    if any(known(size == 0) for size in x.shape):
        return g.full(g.out.shape, fill, x.dtype)
    return _pad(g, x, widths, "constant", fill)


@lowering("reflection_pad1d", "reflection_pad2d", "reflection_pad3d", meta=_padded)
def reflection_pad(g: Graph, x: Value, widths: list[Size]) -> Value:
    return _pad(g, x, widths, "reflect")


@lowering("replication_pad1d", "replication_pad2d", "replication_pad3d", meta=_padded)
def replication_pad(g: Graph, x: Value, widths: list[Size]) -> Value:
    return _pad(g, x, widths, "edge")


@lowering("pixel_shuffle")
def pixel_shuffle(g: Graph, x: Value, factor: int) -> Any:
    if x.rank != 4 or not x.dtype.is_floating_point:
        return NotImplemented
    return g.DepthToSpace(x, blocksize=factor, mode="CRD")


@composite("repeat_interleave.Tensor")
def repeat_interleave(counts: torch.Tensor, *, output_size: Size | None) -> torch.Tensor:
    ends = counts.cumsum(0)
    total: Any = counts.sum().item() if output_size is None else output_size
    torch._check(total >= 0)
    # Mark where each run ends; the running count of marks is the index of the run.
    marks = counts.new_zeros(total + 1).scatter_add(0, ends, torch.ones_like(counts))
    return marks.cumsum(0)[:total].to(counts.dtype)


@composite("diag_embed")
def diag_embed(x: torch.Tensor, offset: int, first: int, second: int) -> torch.Tensor:
    side = x.shape[-1] + abs(offset)
    padded = torch.constant_pad_nd(x, (max(offset, 0), max(-offset, 0)))
    steps = torch.arange(side, device=x.device)
    on_diagonal = steps.unsqueeze(-1) + offset == steps
    matrices = torch.where(on_diagonal, padded.unsqueeze(-2), x.new_zeros(()))
    return matrices.movedim((-2, -1), (first, second))


@composite("chunk")
def chunk(x: torch.Tensor, count: int, dim: int) -> Any:
    """PyTorch works out the number of pieces by a division that would fix a dynamic length."""
    length = x.shape[dim]
    if isinstance(length, int):
        return NotImplemented
    size = (length + count - 1) // count
    if not holds(size * (count - 1) < length):
        return NotImplemented
    return list(x.split_with_sizes([*[size] * (count - 1), length - size * (count - 1)], dim))


def _unshuffled(x: torch.Tensor, factor: int) -> torch.Tensor:
    """PyTorch returns an empty input as it is."""
    if known(x.numel() == 0):
        return x.new_empty(x.shape)
    *batch, channels, height, width = x.shape
    torch._check((height % factor == 0) & (width % factor == 0))
    return x.new_empty([*batch, channels * factor**2, height // factor, width // factor])


@lowering("pixel_unshuffle", meta=_unshuffled)
def pixel_unshuffle(g: Graph, x: Value, factor: int) -> Value:
    *batch, channels, height, width = x.shape
    x = g.not_empty(x, x.shape, "an image with elements")
    tiles = g.reshape(x, [*batch, channels, height // factor, factor, width // factor, factor])
    order = [*range(len(batch) + 1), -3, -1, -4, -2]
    return g.reshape(g.permute(tiles, order), g.out.shape)


decompose("block_diag", "channel_shuffle", "pixel_shuffle", "rot90")
by_parts(
    "clone",
    "cat",
    "stack",
    "repeat",
    "flip",
    "roll",
    "tril",
    "triu",
    "constant_pad_nd",
    "diag_embed",
)

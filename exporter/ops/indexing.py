"""Reads by index or by mask."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass
from typing import Any

import torch

from exporter.authoring import Graph, Size, Value, composite, decompose, known, lowering, same_shape

aten = torch.ops.aten
_MASKS = (torch.bool, torch.uint8)


@dataclass(frozen=True)
class Selection:
    """An advanced index, with its masks turned into positions."""

    #: The positions along each indexed axis; they broadcast together.
    positions: dict[int, Value]
    #: The rank that they broadcast to.
    rank: int
    #: The axes that are taken whole.
    others: list[int]

    @classmethod
    def of(cls, g: Graph, x: Value, indices: list[Value | None]) -> Selection:
        positions: dict[int, Value] = {}
        axis = rank = 0
        for index in indices:
            if index is not None and index.dtype in _MASKS:
                found = g.NonZero(index)
                positions |= {axis + i: g.Gather(found, i) for i in range(index.rank)}
                axis, rank = axis + index.rank, max(rank, 1)
                continue
            if index is not None:
                positions[axis], rank = g.cast(index, torch.int64), max(rank, index.rank)
            axis += 1
        return cls(positions, rank, [a for a in range(x.rank) if a not in positions])

    @property
    def result_order(self) -> list[int]:
        """From "selected axes first" to PyTorch's order, where adjacent indices stay in place."""
        first, count = min(self.positions), len(self.positions)
        lead = first if max(self.positions) - first + 1 == count else 0
        rest = range(self.rank, self.rank + len(self.others))
        return [*rest[:lead], *range(self.rank), *rest[lead:]]

    def shape(self, g: Graph) -> Value:
        return g.Shape(functools.reduce(operator.add, self.positions.values()))

    def stacked(self, g: Graph) -> Value:
        parts = list(self.positions.values())
        if len(parts) > 1:
            parts = [g.Expand(part, self.shape(g)) for part in parts]
        columns = [g.Unsqueeze(part, [-1]) for part in parts]
        return g.Concat(*columns, axis=-1) if len(columns) > 1 else columns[0]


@lowering("index.Tensor", "_unsafe_index.Tensor")
def index(g: Graph, x: Value, indices: list[Value | None]) -> Value:
    selection = Selection.of(g, x, indices)
    if len(selection.positions) == 1:
        ((axis, positions),) = selection.positions.items()
        return g.Gather(x, positions, axis=axis)
    leading = g.permute(x, [*selection.positions, *selection.others])
    return g.permute(g.GatherND(leading, selection.stacked(g)), selection.result_order)


@lowering("index_select")
def index_select(g: Graph, x: Value, dim: int, index: Value) -> Value:
    return g.Gather(x, index if index.rank else g.unsqueeze(index, 0), axis=dim) if x.rank else x


@lowering("embedding")
def embedding(g: Graph, weight: Value, indices: Value, *_: Any) -> Value:
    return g.Gather(weight, indices)


@composite("embedding_renorm")
def embedding_renorm(
    weight: torch.Tensor, indices: torch.Tensor, limit: float, order: float
) -> Any:
    used = weight.new_zeros(weight.shape[0], dtype=torch.bool).index_fill(
        0, indices.flatten().long(), True
    )
    norms = torch.linalg.vector_norm(weight, order, 1, keepdim=True)
    return torch.where(
        used.unsqueeze(1) & (norms > limit), weight * (limit / (norms + 1e-7)), weight
    )


def cropped(g: Graph, x: Value, shape: tuple[Size, ...], spared: int | None = None) -> Value:
    """The leading corner of `x`, since PyTorch lets an index be smaller than its tensor."""
    pairs = enumerate(zip(x.shape, shape, strict=True))
    axes = [axis for axis, (old, new) in pairs if axis != spared and not known(old == new)]
    return g.Slice(x, [0] * len(axes), [shape[axis] for axis in axes], axes) if axes else x


def at_least_1d(g: Graph, x: Value) -> Value:
    return x if x.rank else g.reshape(x, [1])


@lowering("gather")
def gather(g: Graph, x: Value, dim: int, index: Value, *, sparse_grad: bool) -> Value:
    x, index = at_least_1d(g, x), at_least_1d(g, index)
    result = g.GatherElements(cropped(g, x, index.shape, dim % x.rank), index, axis=dim)
    return g.reshape(result.shaped(index.shape), g.out.shape)


@lowering("nonzero")
def nonzero(g: Graph, x: Value) -> Value:
    found = g.Transpose(g.NonZero(g.cast(at_least_1d(g, x), torch.bool)), perm=[1, 0])
    return found if x.rank else g.slice(found, 1, 0, 0)


@composite("nonzero_static")
def nonzero_static(x: torch.Tensor, *, size: Size, fill_value: int) -> torch.Tensor:
    padded = torch.cat([x.nonzero(), x.new_full((size, x.ndim), fill_value, dtype=torch.int64)])
    return padded.index_select(0, torch.arange(size, device=x.device))


@lowering("masked_select")
def masked_select(g: Graph, x: Value, mask: Value) -> Value:
    if not same_shape(x.shape, mask.shape):
        x, mask = g.Expand(x, list(mask.shape)), g.Expand(mask, list(x.shape))
    return g.Compress(g.Reshape(x, [-1]), g.Reshape(mask, [-1]), axis=0)


@composite("take")
def take(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    return x.reshape(-1).index_select(0, index.reshape(-1)).reshape(index.shape)


@composite("take_along_dim")
def take_along_dim(x: torch.Tensor, index: torch.Tensor, dim: int | None) -> torch.Tensor:
    if dim is None:
        return take(x, index.reshape(-1))
    x, index = x.movedim(dim, -1), index.movedim(dim, -1)
    batch = torch.broadcast_shapes(x.shape[:-1], index.shape[:-1])
    return x.expand(*batch, -1).gather(-1, index.expand(*batch, -1)).movedim(-1, dim)


@composite("one_hot")
def one_hot(x: torch.Tensor, classes: Size) -> torch.Tensor:
    if known(classes == -1):
        classes = x.max().item() + 1
    return (x.unsqueeze(-1) == torch.arange(classes, device=x.device)).long()


@composite("index.Tensor", complex=True)
def complex_index(x: torch.Tensor, indices: list[Any]) -> torch.Tensor:
    return torch.view_as_complex(aten.index(torch.view_as_real(x), indices).contiguous())


@composite("index_select", complex=True)
def complex_index_select(x: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    return torch.complex(x.real.index_select(dim, index), x.imag.index_select(dim, index))


@composite("gather", complex=True)
def complex_gather(x: torch.Tensor, dim: int, index: torch.Tensor, *, sparse_grad: bool) -> Any:
    return torch.complex(x.real.gather(dim, index), x.imag.gather(dim, index))


decompose("_unsafe_masked_index", "tril_indices", "triu_indices")

"""Reads `dynamic_shapes` and makes a symbol for each dimension that it declares."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from exporter.capture import trees
from exporter.errors import ExportError
from exporter.graph.builder import Graph
from exporter.graph.values import Value
from exporter.torch_private import ShapeEnv, new_symbol, original_expression

Axes = dict[int, Any]


@dataclass(frozen=True)
class Trial:
    """A run at other sizes than the example's, by dimension name."""

    examples: Mapping[str, int] = field(default_factory=dict)
    #: Dimensions that are static in this run.
    fixed: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    size: torch.SymInt
    example: int
    low: int
    high: int | None
    #: `Dim.AUTO`: the model may fix it.
    optional: bool

    @property
    def symbol(self) -> sympy.Symbol:
        return original_expression(self.size)


def declared_axes(arguments: Mapping[str, Any], dynamic_shapes: Any) -> dict[trees.Path, Axes]:
    """The declared axes of each input tensor, by its path."""
    found: dict[trees.Path, Axes] = {}
    _match(dict(arguments), dynamic_shapes, (), found)
    return found


def input_name(path: trees.Path) -> str:
    return "_".join(map(str, path))


def _kind(dim: Any) -> str | None:
    """AUTO, DYNAMIC or STATIC, for the dimensions that have no name of their own."""
    return getattr(getattr(dim, "type", None), "name", None)


def automatic_ones(arguments: Mapping[str, Any], axes: Mapping[trees.Path, Axes]) -> frozenset[str]:
    """The names of the Dim.AUTO dimensions whose example size is 1."""
    return frozenset(
        f"{input_name(path)}_dim{axis}"
        for path, tensor in trees.flatten(arguments)
        for axis, dim in axes.get(path, {}).items()
        if _kind(dim) == "AUTO" and tensor.shape[axis] == 1
    )


def _refuse(path: trees.Path, problem: str) -> ExportError:
    return ExportError(f"dynamic_shapes{''.join(f'[{key!r}]' for key in path)} {problem}")


def _match(item: Any, spec: Any, path: trees.Path, found: dict[trees.Path, Axes]) -> None:
    if spec is None:
        return
    if not isinstance(spec, Mapping | list | tuple):
        raise _refuse(path, f"must be a dict, a list or None, not {spec!r}")
    if isinstance(item, torch.Tensor):
        if not isinstance(spec, Mapping) and len(spec) != item.ndim:
            raise _refuse(path, f"has {len(spec)} entries for a tensor with {item.ndim} axes")
        axes = dict(spec) if isinstance(spec, Mapping) else dict(enumerate(spec))
        for axis in axes:
            if not isinstance(axis, int) or not -item.ndim <= axis < item.ndim:
                raise _refuse(path, f"names axis {axis!r} of a tensor with {item.ndim} axes")
        found[path] = {axis % item.ndim: dim for axis, dim in axes.items()}
        return
    node = trees.children(item)
    if node is None:
        if spec:
            raise _refuse(path, "describes an input that is not a tensor")
        return
    parts = dict(node[0])
    if isinstance(spec, Mapping):
        if unknown := [key for key in spec if key not in parts]:
            raise _refuse(path, f"names {unknown[0]!r}, but the inputs there are {list(parts)}")
        for key, part in spec.items():
            _match(parts[key], part, (*path, key), found)
        return
    if isinstance(item, Mapping | list | tuple):
        targets = [((key,), part) for key, part in parts.items()]
    else:  # an object, such as a cache: one entry for each tensor in it
        targets = [pair for pair in trees.flatten(item) if isinstance(pair[1], torch.Tensor)]
    if len(spec) != len(targets):
        raise _refuse(path, f"has {len(spec)} entries for {len(targets)} inputs")
    for (keys, part), entry in zip(targets, spec, strict=True):
        _match(part, entry, (*path, *keys), found)


class Dimensions:
    def __init__(self, g: Graph, env: ShapeEnv, trial: Trial) -> None:
        self._g, self._env, self._trial = g, env, trial
        self._examples: dict[str, int] = {}
        self.by_name: dict[str, Dimension] = {}

    def input(self, name: str, tensor: torch.Tensor, axes: Axes) -> Value:
        """A graph input shaped like `tensor`, with symbols for the declared axes."""
        value = self._g.value(tensor.dtype)
        value.sizes = tuple(
            self._size(value, axis, size, axes.get(axis), f"{name}_dim{axis}")
            for axis, size in enumerate(tensor.shape)
        )
        return value

    def _size(self, value: Value, axis: int, example: int, dim: Any, default_name: str) -> Any:
        hint = _kind(dim)
        if dim is None or hint == "STATIC":
            return example
        if isinstance(dim, int):
            if dim != example:
                raise ExportError(
                    f"{default_name} is declared as {dim}, but its example is {example}"
                )
            return example
        scale, shift = 1, 0
        if hasattr(dim, "root"):  # derived, such as `2 * n + 1`
            scale, shift, dim = dim.fn(1) - dim.fn(0), dim.fn(0), dim.root
        name = (
            dim
            if isinstance(dim, str)
            else default_name
            if hint
            else getattr(dim, "__name__", None)
        )
        if name is None:
            raise ExportError(
                f"{default_name} must be a torch.export.Dim, a name or None, not {dim!r}"
            )
        root, remainder = divmod(example - shift, scale)
        if remainder or self._examples.setdefault(name, root) != root:
            raise ExportError(
                f"{default_name} is {example}, which does not fit dimension {name} elsewhere"
            )
        root = self._trial.examples.get(name, root)
        if name in self._trial.fixed:
            return root * scale + shift
        if name not in self.by_name:
            self.by_name[name] = self._declare(name, root, dim, hint == "AUTO")

            def emit() -> Value:
                size = self._g.Shape(value, start=axis, end=axis + 1)
                return size if (scale, shift) == (1, 0) else (size - shift) / scale

            self._g.symbols[self.by_name[name].symbol] = emit
        dimension = self.by_name[name]
        return dimension.size if (scale, shift) == (1, 0) else dimension.size * scale + shift

    def _declare(self, name: str, example: int, dim: Any, optional: bool) -> Dimension:
        low = max(getattr(dim, "min", None) or 0, min(example, 1))
        high = getattr(dim, "max", None)
        high = high if isinstance(high, int) and high < sys.maxsize - 1 else None
        if example < low or (high is not None and example > high):
            raise ExportError(
                f"the example size {example} is outside the range of dimension {name}"
            )
        size = new_symbol(
            self._env, f"dimension{list(self._examples).index(name)}", example, low, high
        )
        return Dimension(name, size, example, low, high, optional)


def strides_like(tensor: torch.Tensor, shape: Sequence[Any]) -> Sequence[Any]:
    """Strides for `shape` that order the axes in memory as `tensor` does."""
    if all(isinstance(size, int) for size in shape) and tensor.shape == tuple(shape):
        return tensor.stride()
    order = list(range(tensor.ndim))
    if not tensor.is_contiguous() and 0 not in tensor.stride():
        order.sort(key=tensor.stride, reverse=True)
    strides: list[Any] = [1] * tensor.ndim
    for outer, inner in zip(order[-2::-1], order[::-1], strict=False):
        strides[outer] = strides[inner] * shape[inner]
    return strides

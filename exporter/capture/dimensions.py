"""Makes the graph's inputs, with a symbol for each dynamic dimension and each counter."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from exporter.capture import trees
from exporter.capture.formulas import LARGEST, Point, Ranges
from exporter.capture.sizes import Guard, Sizes, Trial
from exporter.errors import ExportError
from exporter.graph.builder import Graph
from exporter.graph.values import Value
from exporter.torch_private import expression, new_symbol, original_expression

Axes = dict[int, Any]


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    size: torch.SymInt
    #: Its size in this run.
    example: int
    range: range
    #: Whether the model may fix it, as it may a `Dim.AUTO`.
    optional: bool
    is_counter: bool

    @property
    def symbol(self) -> sympy.Symbol:
        return original_expression(self.size)


def input_name(path: trees.Path) -> str:
    return "_".join(map(str, path))


def _kind(dim: Any) -> str | None:
    """AUTO, DYNAMIC or STATIC, for the dimensions that have no name of their own."""
    return getattr(getattr(dim, "type", None), "name", None)


def _name_of(dim: Any, axis_name: str) -> str:
    name = dim if isinstance(dim, str) else getattr(dim, "__name__", None)
    if name is None and not _kind(dim):
        raise ExportError(f"{axis_name} must be a torch.export.Dim, a name or None, not {dim!r}")
    return name or axis_name


class Dimensions:
    def __init__(self, g: Graph, env: Sizes, trial: Trial) -> None:
        self._g, self._env, self._trial = g, env, trial
        self._given: dict[str, int] = {}
        self._by_name: dict[str, Dimension] = {}
        self._conditions: list[sympy.Basic] = []
        #: The shape of each input tensor, in formulas over the dimensions' symbols.
        self.shapes: dict[trees.Path, tuple[sympy.Basic, ...]] = {}

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._by_name.values())

    def __getitem__(self, name: str) -> Dimension:
        return self._by_name[name]

    @property
    def point(self) -> Point:
        return {x.symbol: x.example for x in self}

    @property
    def ranges(self) -> Ranges:
        return {x.symbol: x.range for x in self}

    @property
    def static(self) -> dict[sympy.Symbol, sympy.Integer]:
        """The dimensions that turned out to have one size."""
        fixed = (x for x in self if x.name in self._trial.fixed or expression(x.size).is_number)
        return {x.symbol: sympy.Integer(x.example) for x in fixed if not x.is_counter}

    def declared_conditions(self) -> list[sympy.Basic]:
        """What `dynamic_shapes` promises: ranges, multiples, and one size for one name."""
        return self._conditions

    def on_sizes(self, conditions: Iterable[sympy.Basic]) -> list[sympy.Basic]:
        """Those of the conditions that do not depend on data."""
        symbols = self.point.keys()
        return [x for x in conditions if x.free_symbols <= symbols]

    def readable(self, condition: sympy.Basic) -> str:
        with sympy.evaluate(False):
            named = condition.xreplace({x.symbol: sympy.Symbol(x.name) for x in self})
        return f"{named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else str(named)

    def input(self, path: trees.Path, tensor: torch.Tensor, axes: Axes) -> Value:
        """A graph input shaped like `tensor`, with symbols for the declared axes."""
        value = self._g.value(tensor.dtype)
        self._g.main.inputs.append(value)
        sizes = [
            self._axis(value, axis, size, axes.get(axis), f"{input_name(path)}_dim{axis}")
            for axis, size in enumerate(tensor.shape)
        ]
        value.sizes = tuple(size for size, _ in sizes)
        self.shapes[path] = tuple(formula for _, formula in sizes)
        return value

    def counter(self, name: str, example: int) -> Any:
        """A number that the graph takes as a scalar input."""
        if name not in self._by_name:
            value = self._g.value(torch.int64, ())
            self._g.main.inputs.append(value)
            dimension = self._declare(name, example, range(LARGEST), True, is_counter=True)
            self._g.symbols[dimension.symbol] = lambda: self._g.Reshape(value, [1])
            self._conditions.append(sympy.Ge(dimension.symbol, 0, evaluate=False))
        return self._size_of(self._by_name[name])

    def _size_of(self, dimension: Dimension) -> Any:
        return dimension.example if dimension.name in self._trial.fixed else dimension.size

    def _axis(self, value: Value, axis: int, example: int, dim: Any, axis_name: str) -> Any:
        """The axis's size in this run, and its formula in all runs."""
        if isinstance(dim, int) and dim != example:
            raise ExportError(f"{axis_name} is declared as {dim}, but its example is {example}")
        if dim is None or isinstance(dim, int) or _kind(dim) == "STATIC":
            return example, sympy.Integer(example)
        scale, shift = 1, 0
        if hasattr(dim, "root"):  # derived, such as `2 * n + 1`
            scale, shift, dim = dim.fn(1) - dim.fn(0), dim.fn(0), dim.root
        name, is_plain = _name_of(dim, axis_name), (scale, shift) == (1, 0)
        root, remainder = divmod(example - shift, scale)
        if remainder or self._given.setdefault(name, root) != root:
            raise ExportError(
                f"{axis_name} is {example}, which does not fit dimension {name} elsewhere"
            )

        def read() -> Value:
            return self._g.Shape(value, start=axis, end=axis + 1)

        is_first = name not in self._by_name
        if is_first:
            symbol = self._declare_axis(name, root, dim).symbol
            self._g.symbols[symbol] = read if is_plain else lambda: (read() - shift) / scale
        dimension = self._by_name[name]
        formula, size = dimension.symbol * scale + shift, self._size_of(dimension)
        if not is_first or scale != 1:
            self._require_equal(axis_name, read, formula)
        return size if is_plain else size * scale + shift, formula

    def _require_equal(self, name: str, read: Callable[[], Value], formula: sympy.Basic) -> None:
        actual = sympy.Symbol(name, integer=True, nonnegative=True)
        self._g.symbols[actual] = read
        self._conditions.append(sympy.Eq(actual, formula, evaluate=False))

    def _declare_axis(self, name: str, given: int, dim: Any) -> Dimension:
        low, high = getattr(dim, "min", None) or 0, getattr(dim, "max", None)
        is_bounded = isinstance(high, int) and high < sys.maxsize - 1
        sizes = range(max(low, min(given, 1)), high + 1 if is_bounded else LARGEST)  # type: ignore[operator]
        if given not in sizes:
            raise ExportError(f"the example size {given} is outside the range of dimension {name}")
        dimension = self._declare(name, given, sizes, _kind(dim) == "AUTO", is_counter=False)
        if low > 0:
            self._conditions.append(sympy.Ge(dimension.symbol, low, evaluate=False))
        if is_bounded:
            self._conditions.append(sympy.Le(dimension.symbol, high, evaluate=False))
        return dimension

    def _declare(
        self, name: str, given: int, sizes: range, optional: bool, is_counter: bool
    ) -> Dimension:
        example = self._trial.examples.get(name, given)
        high = None if sizes.stop == LARGEST else sizes[-1]
        size = new_symbol(self._env, f"dimension{len(self._by_name)}", example, sizes.start, high)
        dimension = Dimension(name, size, example, sizes, optional, is_counter)
        self._by_name[name] = dimension
        if name in self._trial.fixed:
            condition = sympy.Eq(dimension.symbol, example)
            self._env.assumptions.append(Guard(condition, is_branch=not optional))
        return dimension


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

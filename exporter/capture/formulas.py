"""Evaluates formulas over sizes, and finds sizes that satisfy conditions."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy

Point = Mapping[sympy.Symbol, int]
Ranges = Mapping[sympy.Symbol, range]
#: Sizes past this are not looked at. What the model does there is checked at run time.
LARGEST = 2**40
_NEAR = 66
_MOST_STEPS = 200

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "And": lambda *parts: all(parts),
    "Or": lambda *parts: any(parts),
    "Not": operator.not_,
    "Max": max,
    "Min": min,
    "Abs": abs,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "Pow": operator.pow,
    "FloatPow": math.pow,
    "ToFloat": float,
    "TruncToInt": math.trunc,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
}


def _number(formula: Any) -> bool | int | float:
    if formula in (sympy.true, sympy.false):
        return bool(formula)
    return int(formula) if formula.is_Integer else float(formula)


@functools.lru_cache(4096, typed=True)
def _compiled(formula: Any) -> Callable[[Point], Any]:
    """Substituting in sympy is a hundred times slower, and a search tries thousands of sizes."""
    if formula.is_Symbol:
        return operator.itemgetter(formula)
    if not formula.free_symbols:
        constant = _number(formula)
        return lambda _: constant
    function = _FUNCTIONS.get(type(formula).__name__)
    if function is None:
        symbols = formula.free_symbols
        return lambda at: _number(formula.xreplace({x: sympy.Integer(at[x]) for x in symbols}))
    parts = [_compiled(part) for part in formula.args]
    return lambda at: function(*[part(at) for part in parts])


def value_at(formula: sympy.Basic, point: Point) -> Any:
    """The formula's value, or None where it is undefined."""
    try:
        return _compiled(formula)(point)
    except (ArithmeticError, TypeError, ValueError):
        return None


def search(conditions: Sequence[sympy.Basic], start: Point, ranges: Ranges) -> Point | None:
    """Sizes near `start` that satisfy all the conditions. None does not prove that none do."""
    steps = itertools.count()

    def mend(point: Point, moved: frozenset[sympy.Symbol]) -> Point | None:
        broken = next((x for x in conditions if not value_at(x, point)), None)
        if broken is None:
            return point
        if next(steps) > _MOST_STEPS:
            return None
        free = sorted((broken.free_symbols & ranges.keys()) - moved, key=str)
        groups = [{x} for x in free] + ([set(free)] if len(free) > 1 else [])
        for group in groups:
            settled = moved | group
            decided = [x for x in conditions if x is broken or x.free_symbols <= settled]
            moves = _moves(point, group, decided, ranges)
            for candidate in itertools.islice(moves, 3):
                if (found := mend(candidate, settled)) is not None:
                    return found
        return None

    return mend(start, frozenset())


def _moves(
    point: Point, group: set[sympy.Symbol], conditions: Sequence[sympy.Basic], ranges: Ranges
) -> Iterator[Point]:
    """The points, nearest first, that satisfy the conditions when the group shares a new size."""

    def moved(size: int) -> Point:
        return {**point, **dict.fromkeys(group, size)}

    now = max(point[x] for x in group)
    relations = {x for condition in conditions for x in condition.atoms(sympy.Rel)}
    marks = {abs(int(n)) for x in relations for n in x.atoms(sympy.Integer)} - {0}
    edges = {edge for x in relations for edge in _crossings(x, moved)}
    edges |= {(now // mark + step) * mark for mark in marks for step in (0, 1, 2)}
    sizes = {*range(now - _NEAR, now + _NEAR), *(n + step for n in edges for step in range(-2, 3))}
    allowed = (n for n in sizes if all(n in ranges[x] for x in group))
    for size in sorted(allowed, key=lambda n: (n < 2, abs(n - now), n)):
        if all(value_at(x, candidate := moved(size)) for x in conditions):
            yield candidate


def _crossings(relation: Any, moved: Callable[[int], Point]) -> Iterator[int]:
    """Sizes at which one side of a comparison overtakes the other."""

    def order(size: int) -> int | None:
        left, right = (value_at(side, moved(size)) for side in relation.args)
        return None if left is None or right is None else (left > right) - (left < right)

    grid = [(4**power, order(4**power)) for power in range(21)]
    for (low, before), (high, after) in itertools.pairwise(grid):
        if before != after:
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if order(middle) == before else (low, middle)
            yield high

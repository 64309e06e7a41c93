"""Makes sure that no assumption about a dynamic size is left silent.

A dimension that the model fixes is refused. Where the model's own code branches on a size, it is
run again on the other side of the branch: the same calls lift the assumption, and different ones
are refused. Whatever remains is checked when the exported model runs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import sympy
import torch

from exporter.capture.dimensions import Dimension, Trial
from exporter.capture.program import Program
from exporter.capture.sizes import Guard
from exporter.errors import ExportError
from exporter.graph import symbols
from exporter.graph.builder import Graph
from exporter.torch_private import expression

#: Branches past this many further runs of the model are checked at run time.
MAX_TRIALS = 8


def guarded(capture: Callable[[Trial], Program], trial: Trial) -> Program:
    program = capture(trial)
    _refuse_fixed(program)
    conditions = _Branches(program, capture).conditions()
    examples = {d.symbol: d.example for d in program.dimensions}
    for condition in conditions:
        if _at(condition, examples) is sympy.false:
            raise ExportError(
                f"the graph would need {_readable(condition, program.dimensions)}, "
                "which the example breaks; use sizes above 1 for dynamic dimensions"
            )
    conditions += _assumptions_about_values(program)
    _check_at_run_time(program.recorder.g, conditions, program.dimensions)
    return program


def _assumptions_about_values(program: Program) -> list[sympy.Basic]:
    """PyTorch goes on where it cannot decide, such as by taking an `item()` to be positive."""
    sizes, main = program.recorder.sizes, program.recorder.g.main
    values = {symbol for symbol, scope in sizes.values.items() if scope is main}
    in_reach = values | {d.symbol for d in program.dimensions}
    asserted = [x.expr for group in sizes.deferred_runtime_asserts.values() for x in group]
    return [x for x in asserted if x.free_symbols & values and x.free_symbols <= in_reach]


def _readable(condition: sympy.Basic, dimensions: Sequence[Dimension]) -> str:
    named = condition.xreplace({d.symbol: sympy.Symbol(d.name) for d in dimensions})
    return f"{named.lhs} {named.rel_op} {named.rhs}" if named.is_Relational else str(named)


def _at(condition: sympy.Basic, sizes: Mapping[sympy.Symbol, int]) -> sympy.Basic:
    try:
        return condition.xreplace({symbol: sympy.Integer(n) for symbol, n in sizes.items()})
    except (ZeroDivisionError, TypeError):  # undefined there
        return sympy.false


def _nearest_breach(dimension: Dimension, condition: sympy.Basic) -> int | None:
    """A size in the declared range, close to the example's, for which the condition fails."""

    def fails(size: int) -> bool:
        return _at(condition, {dimension.symbol: size}) is sympy.false

    example = dimension.example
    marks = {example, *(abs(int(n)) for n in condition.atoms(sympy.Integer))}
    near = {mark * scale + step for mark in marks for scale in (1, 2) for step in range(-2, 3)}
    near |= {example + mark for mark in marks} | {dimension.low, dimension.high or 2**20}
    inside = (n for n in near if dimension.low <= n <= (dimension.high or n))
    bad = next(filter(fails, sorted(inside, key=lambda n: (n < 2, abs(n - example), n))), None)
    good = example
    while bad is not None and abs(bad - good) > 1:
        middle = (bad + good) // 2
        good, bad = (good, middle) if fails(middle) else (middle, bad)
    return bad


def _refuse_fixed(program: Program) -> None:
    guards = program.recorder.sizes.assumptions
    for dimension in program.dimensions:
        if dimension.optional or dimension.low == dimension.high:
            continue
        if expression(dimension.size).is_number:
            causes = [x for x in guards if x.condition.free_symbols == {dimension.symbol}] or guards
            cause = causes[-1] if causes else Guard(sympy.true, None, None)
            raise ExportError(
                f"dimension {dimension.name} is declared dynamic, "
                f"but the model fixes it to {dimension.example}",
                cause.operator,
                cause.location,
            )


class _Branches:
    """Finds the sizes for which the captured graph is right."""

    def __init__(self, program: Program, capture: Callable[[Trial], Program]) -> None:
        self._program, self._capture = program, capture
        self._runs: dict[frozenset[tuple[str, int]], Program | ExportError] = {}

    def conditions(self) -> list[sympy.Basic]:
        return self._conditions(self._program, self._program.trial, frozenset())

    def _conditions(
        self, program: Program, trial: Trial, settled: frozenset[sympy.Basic]
    ) -> list[sympy.Basic]:
        dimensions = {d.symbol: d for d in program.dimensions}
        conditions = []
        for guard in program.recorder.sizes.assumptions:
            condition, (first, *others) = guard.condition, guard.condition.free_symbols
            if (
                guard.operator is None
                and not others
                and first in dimensions
                and condition not in settled
            ):
                condition = self._other_side(program, trial, settled, guard, dimensions[first])
            conditions.append(condition)
        return conditions

    def _other_side(
        self,
        program: Program,
        trial: Trial,
        settled: frozenset[sympy.Basic],
        guard: Guard,
        dimension: Dimension,
    ) -> sympy.Basic:
        condition, symbol = guard.condition, dimension.symbol
        size = _nearest_breach(dimension, condition)
        if size is None or expression(dimension.size).is_number:
            return condition
        is_fixed = size < 2
        changes = _consistent(program, dimension, size)
        trial = Trial(
            {**trial.examples, **changes}, trial.fixed | ({dimension.name} if is_fixed else set())
        )
        other = self._run(trial)
        if other is None or (isinstance(other, ExportError) and other.__cause__ is not None):
            return condition  # the model, or PyTorch, raises at such sizes
        fixed = {
            d.symbol: trial.examples[d.name]
            for d in self._program.dimensions
            if d.name in trial.fixed
        }
        sizes = {name: sympy.Integer(n) for name, n in fixed.items()}
        if isinstance(other, Program) and self._program.transcript.at(sizes) == other.transcript.at(
            sizes
        ):
            theirs = self._conditions(other, trial, settled | {condition, sympy.Not(condition)})
            return condition | sympy.And(*theirs, *([sympy.Eq(symbol, size)] if is_fixed else []))
        if dimension.optional:
            return condition
        raise ExportError(
            f"the model takes another path unless {_readable(condition, program.dimensions)}; "
            f"narrow the range of {dimension.name} with Dim(min=..., max=...), or use torch.cond",
            location=guard.location,
        )

    def _run(self, trial: Trial) -> Program | ExportError | None:
        key = frozenset((name, trial.examples[name]) for name in trial.examples)
        if key not in self._runs and len(self._runs) < MAX_TRIALS:
            try:
                self._runs[key] = self._capture(trial)
            except ExportError as error:
                self._runs[key] = error
        return self._runs.get(key)


def _consistent(program: Program, changed: Dimension, size: int) -> dict[str, int]:
    """The new size, and one that must move with it, as a mask's length does with its text's."""
    guards = program.recorder.sizes.assumptions
    relations = sympy.And(*(x.condition for x in guards if len(x.condition.free_symbols) > 1))
    sizes = {d.symbol: d.example for d in program.dimensions} | {changed.symbol: size}
    others = [d for d in program.dimensions if d is not changed]
    shift = size - changed.example
    moves: list[dict[Dimension, int]] = [
        {},
        dict.fromkeys([d for d in others if d.example == changed.example], size),
    ]
    moves += [
        {d: d.example + step}
        for d in others
        for step in (shift, -shift)
        if d.example + step >= d.low
    ]
    for move in moves:
        if _at(relations, sizes | {d.symbol: n for d, n in move.items()}) is sympy.true:
            return {changed.name: size} | {d.name: n for d, n in move.items()}
    return {changed.name: size}


def _always(condition: sympy.Basic, dimensions: Sequence[Dimension]) -> bool:
    """Whether a condition made of simple bounds holds for all sizes in the declared ranges."""
    simple = all(x.lhs.is_Symbol and x.rhs.is_Integer for x in condition.atoms(sympy.Rel))
    dimension = next((d for d in dimensions if d.symbol in condition.free_symbols), None)
    if dimension is None or not simple:
        return condition is sympy.true
    bounds = {int(x.rhs) for x in condition.atoms(sympy.Rel) if x.lhs == dimension.symbol}
    edges = {dimension.low, *(bound + step for bound in bounds for step in (-1, 0, 1))}
    return all(
        _always(_at(condition, {dimension.symbol: n}), dimensions)
        for n in edges
        if dimension.low <= n <= (dimension.high or n)
    )


def _check_at_run_time(
    g: Graph, conditions: Sequence[sympy.Basic], dimensions: Sequence[Dimension]
) -> None:
    """Make the model fail, in a node named after the condition, on sizes that break one."""
    fixed = {d.symbol: d.example for d in dimensions if expression(d.size).is_number}
    zero = None
    for condition in dict.fromkeys(_at(condition, fixed) for condition in conditions):
        if _always(condition, dimensions):
            continue
        # ONNX has no assertion, but an index out of range is an error.
        check = g.Gather([0], g.cast(~symbols.evaluate(g, condition), torch.int64))
        check.node.name = f"requires {_readable(condition, dimensions)}"
        zero = check if zero is None else zero + check
    if zero is not None:
        g.main.outputs = [
            g.Reshape(x, g.Shape(x) + zero, allowzero=1).shaped(x.sizes, x.dtype)
            for x in g.main.outputs
        ]

"""Symbolic sizes, and the record of every assumption that the capture makes about them."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy

from exporter.errors import ExportError, Location, current_location
from exporter.graph.values import Scope
from exporter.torch_private import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    example_values,
    new_unknown_size,
)

_LARGE = sympy.Integer(1_000_003)
_ABOUT_STRIDES = re.compile("contiguous|strides|memory_format|channels_last|overlapping|_perm$")
_TRUTHS = (sympy.true, sympy.false)
_CURRENT: contextvars.ContextVar[Sizes] = contextvars.ContextVar("sizes")
DATA_DEPENDENT = (
    "Python code needs the value of a tensor, which is not known until the model runs; "
    "use torch.where, torch.cond or torch.while_loop"
)


@dataclass(frozen=True)
class Guard:
    """The graph is right only for sizes that satisfy `condition`."""

    condition: sympy.Basic
    #: None when the model's own Python code asked.
    operator: str | None
    location: Location | None


class Sizes(ShapeEnv):
    """A ShapeEnv that notes where each guard came from.

    PyTorch's shape functions keep asking whether a size is 0 or 1, to pick strides and short cuts.
    The general case is right for those sizes too, so inside an operator the answer is no, and it
    is not a guard. Whatever the model's own code asks becomes a guard.
    """

    def __init__(self) -> None:
        super().__init__(specialize_zero_one=False, duck_shape=False)
        self.operator: str | None = None
        #: The function of PyTorch's Python API that is running, which may call operators.
        self.function: str | None = None
        #: Whether one of PyTorch's shape functions is running.
        self.inferring = False
        self.exact = False
        self.assumptions: list[Guard] = []
        self.refusal: ExportError | None = None
        #: Symbols that stand for the value of a tensor, not a size, and where each was read.
        self.values: dict[sympy.Symbol, Scope] = {}
        self._noted = 0
        self._general: dict[sympy.Basic, sympy.Basic] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def evaluate_expr(self, expr: Any, hint: Any = None, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if not self.exact and (expr.is_Boolean or expr.is_Relational):
            if expr not in self._general:
                atoms = expr.atoms(sympy.Rel)
                self._general[expr] = expr.xreplace({x: self._in_general(x) for x in atoms})
            general = self._general[expr]
            in_pytorch = self.operator or self.function
            if in_pytorch and general in _TRUTHS:
                return general
            if in_pytorch and general != expr:
                expr, hint = general, None
            answer = expr.xreplace(example_values(self))
            if answer in _TRUTHS and in_pytorch and self._only_picks_strides(expr, answer):
                return answer
            if answer in _TRUTHS and general in _TRUTHS and answer != general:
                # The example has a size of 1. Follow the model's path for all other sizes.
                self.assumptions.append(Guard(expr if general else ~expr, None, current_location()))
                return general
        try:
            with self._noting_guards():
                return super().evaluate_expr(expr, hint, *args, **kwargs)
        except GuardOnDataDependentSymNode:
            if self.operator is None and self.refusal is None:
                self.refusal = ExportError(DATA_DEPENDENT, "aten::item", current_location())
            raise

    def _only_picks_strides(self, question: Any, answer: Any) -> bool:
        if self.function in ("contiguous", "is_contiguous"):
            return True
        if not self.inferring:
            return False
        if not question.is_Relational or isinstance(question if answer else ~question, sympy.Ne):
            return True
        frames = itertools.islice(traceback.walk_stack(sys._getframe(2)), 16)
        return any(_ABOUT_STRIDES.search(frame.f_code.co_name) for frame, _ in frames)

    def guard_or_defer_runtime_assert(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        with self._noting_guards():
            return super().guard_or_defer_runtime_assert(*args, **kwargs)

    @contextlib.contextmanager
    def _noting_guards(self) -> Iterator[None]:
        yield
        fresh, self._noted = self.guards[self._noted :], len(self.guards)
        for guard in fresh:
            self.assumptions.append(
                Guard(guard.expr, self.operator or self.function, current_location())
            )

    def _in_general(self, relation: Any) -> sympy.Basic:
        """The truth of a comparison between a size and 0 or 1 when the size is larger."""
        symbols = relation.free_symbols
        if not all(x.is_integer for x in relation.args) or not symbols:
            return relation
        if not symbols.isdisjoint(self.values):
            return relation
        question = _as_comparison_with_number(relation)
        if question is None:
            return relation
        size, bound = question.args
        answer = question.func(_LARGE, bound)
        is_sign_test = bound == 0 and size.is_Add and not isinstance(question, sympy.Eq | sympy.Ne)
        if (
            bound not in (0, 1, 2)
            or answer != question.func(2, bound)
            or is_sign_test
            or "Mod" in str(size)
            or size.xreplace(dict.fromkeys(symbols, _LARGE)) < 2
        ):
            return relation
        return answer


def _as_comparison_with_number(relation: Any) -> Any:
    """Comparing strides asks the same in other words: `5*n > 5` and `1 % n != 0` are about n."""
    for oriented in (relation, relation.reversed):
        left, right = oriented.args
        if right == 0 and "Mod" in type(left).__name__ and oriented.rel_op in ("==", "!="):
            if (ratio := _exact_ratio(*reversed(left.args))) is not None:
                return oriented.func(ratio, 1, evaluate=False)
        elif right.is_number and right <= 2 and (right < 2 or left.as_coeff_Mul()[0] == 1):
            return oriented
        elif right.is_nonnegative and (ratio := _exact_ratio(left, right)) is not None:
            return oriented.func(ratio, 1, evaluate=False)
    return None


def _exact_ratio(left: Any, right: Any) -> Any:
    ratio = sympy.factor_terms(left) / sympy.factor_terms(right)
    return ratio if ratio.is_integer and not ratio.is_number else None


def holds(condition: Any) -> bool:
    """Decide a condition on sizes as the example does, with a guard, even if it is about 0 or 1."""
    sizes = _CURRENT.get()
    before, sizes.exact = sizes.exact, True
    try:
        return bool(condition)
    finally:
        sizes.exact = before


def unknown_size() -> Any:
    """For a `meta` function: a length that only the data decides."""
    return new_unknown_size(_CURRENT.get())


def example_of(size: Any) -> int:
    """A size as in the example, with no guard: only for choices that cannot change a value."""
    if isinstance(size, int):
        return size
    if size.node.has_hint():
        return size.node.hint
    formula = size.node.expr.xreplace(example_values(size.node.shape_env))
    return int(formula.xreplace(dict.fromkeys(formula.free_symbols, _LARGE)))

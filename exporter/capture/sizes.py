"""Symbolic sizes, and the record of every assumption that the capture makes about them."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from exporter.errors import ExportError, Location, current_location
from exporter.torch_private import GuardOnDataDependentSymNode, ShapeEnv, new_unknown_size

_LARGE = sympy.Integer(1_000_003)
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
    is not a guard. The model's own code gets true answers.
    """

    def __init__(self) -> None:
        super().__init__(specialize_zero_one=False, duck_shape=False)
        self.operator: str | None = None
        self.exact = False
        self.assumptions: list[Guard] = []
        self.refusal: ExportError | None = None
        self._general: dict[sympy.Basic, sympy.Basic] = {}

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def evaluate_expr(self, expr: Any, hint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.operator is not None and not self.exact and expr.is_Boolean | expr.is_Relational:
            if expr not in self._general:
                atoms = expr.atoms(sympy.Rel)
                self._general[expr] = expr.xreplace({x: self._in_general(x) for x in atoms})
            if (general := self._general[expr]) in (sympy.true, sympy.false):
                return general
            if general != expr:
                expr, hint = general, None
        try:
            with self._noting_guards():
                return super().evaluate_expr(expr, hint, *args, **kwargs)
        except GuardOnDataDependentSymNode:
            if self.operator is None and self.refusal is None:
                self.refusal = ExportError(DATA_DEPENDENT, "aten::item", current_location())
            raise

    def guard_or_defer_runtime_assert(self, *args: Any, **kwargs: Any) -> Any:
        with self._noting_guards():
            return super().guard_or_defer_runtime_assert(*args, **kwargs)

    @contextlib.contextmanager
    def _noting_guards(self) -> Iterator[None]:
        yield
        for guard in self.guards[len(self.assumptions) :]:
            self.assumptions.append(Guard(guard.expr, self.operator, current_location()))

    def _in_general(self, relation: Any) -> sympy.Basic:
        """The truth of a comparison between a size and 0 or 1 when the size is larger."""
        size, bound = relation.args[::-1] if relation.lhs.is_number else relation.args
        symbols = size.free_symbols
        if not bound.is_number or not symbols or not size.is_integer:
            return relation
        if any(self.var_to_range[symbol].lower < 0 for symbol in symbols):
            return relation  # a value read from a tensor, not a size
        asks_about_one = relation.xreplace({size: sympy.Integer(2)}) == relation.xreplace(
            {size: _LARGE}
        )
        is_equality = isinstance(relation, sympy.Eq | sympy.Ne)
        if bound not in (0, 1, 2) or not asks_about_one or "Mod" in str(size):
            return relation
        if (
            not is_equality
            and size.is_Add
            and any(term.could_extract_minus_sign() for term in size.args)
        ):
            return relation  # such as `n - 5 > 0`, which is about more than 0 and 1
        if size.xreplace(dict.fromkeys(symbols, _LARGE)) < 2:
            return relation
        return relation.xreplace({size: _LARGE})


def holds(condition: Any) -> bool:
    """Decide a condition on sizes as the example does, with a guard, even if it is about 0 or 1."""
    sizes = _CURRENT.get()
    before, sizes.exact = sizes.exact, True
    try:
        return bool(condition)
    finally:
        sizes.exact = before


def unknown_size() -> torch.SymInt:
    """For a `meta` function: a length that only the data decides."""
    return new_unknown_size(_CURRENT.get())

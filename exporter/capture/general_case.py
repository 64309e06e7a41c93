"""Answers questions about whether a size is 0 or 1 as for a larger size."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import sympy

LARGE = sympy.Integer(1_000_003)


def generalised(question: Any, values: Collection[sympy.Symbol]) -> sympy.Basic:
    """The question with those parts answered. `values` are the symbols that are not sizes."""
    return question.xreplace({x: _in_general(x, values) for x in question.atoms(sympy.Rel)})


def _in_general(relation: Any, values: Collection[sympy.Symbol]) -> sympy.Basic:
    """The truth of a comparison between a size and 0 or 1 when the size is larger."""
    symbols = relation.free_symbols
    if not all(x.is_integer for x in relation.args) or not symbols:
        return relation
    if not symbols.isdisjoint(values):
        return relation
    question = _as_comparison_with_number(relation)
    if question is None:
        return relation
    size, bound = question.args
    answer = question.func(LARGE, bound)
    is_sign_test = bound == 0 and size.is_Add and not isinstance(question, sympy.Eq | sympy.Ne)
    if (
        bound not in (0, 1, 2)
        or answer != question.func(2, bound)
        or is_sign_test
        or not _grows(size)
    ):
        return relation
    return answer


def _grows(size: Any) -> bool:
    """Whether large sizes make it more than 1. A padded size grows, but no remainder does."""
    if "Mod" in type(size.as_coeff_Mul()[1]).__name__:
        return False
    least = 1000 if "Mod" in str(size) else 2
    return size.xreplace(dict.fromkeys(size.free_symbols, LARGE)) >= least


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

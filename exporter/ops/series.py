"""What the special functions share. They all work in float64, and round once at the end."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from exporter.authoring import Graph, Value, lowering

Formula = Callable[..., Value]


def special(*operators: str) -> Callable[[Formula], Formula]:
    """Register a formula whose operands, all in float64, have the result's shape."""

    def register(formula: Formula) -> Formula:
        @lowering(*operators, promote="opmath")
        def lower(g: Graph, *operands: Value) -> Value:
            return formula(g, *(g.expand(g.cast(x, torch.float64), g.out.shape) for x in operands))

        return formula

    return register


def horner(x: Value, coefficients: Sequence[Any]) -> Value:
    """The polynomial with these coefficients, the constant first."""
    total = x * float(coefficients[-1]) + float(coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + float(coefficient)
    return total


def even_bernoulli(count: int) -> list[Fraction]:
    """B2, B4, and so on."""
    numbers = [Fraction(1)]
    for n in range(1, 2 * count + 1):
        numbers.append(
            -sum(math.comb(n + 1, k) * b for k, b in enumerate(numbers)) / Fraction(n + 1)
        )
    return numbers[2::2]


def sum_over(g: Graph, terms: Value) -> Value:
    return g.ReduceSum(terms, [-1], keepdims=0)


def spread(g: Graph, x: Value) -> Value:
    """With a last axis, to be broadcast over the terms of a sum."""
    return g.Unsqueeze(x, [-1])


def gaussian_integral(g: Graph, function: Callable[[np.ndarray], Value]) -> Value:
    """The integral of exp(-u^2) * function(u) from 0 to infinity, for an even function.

    The trapezoid rule is exact to 1e-14 if the function's singularities have |Im u| >= 2.
    """
    step = 0.33
    nodes = np.arange(19) * step
    return sum_over(g, function(nodes) * (np.exp(-(nodes**2)) * step * np.where(nodes, 1, 0.5)))


def is_integer(g: Graph, x: Value) -> Value:
    return g.Equal(g.Floor(x), x)


def any_true(g: Graph, flags: Value) -> Value:
    return g.ReduceSum(g.cast(flags, torch.int64), keepdims=0) > 0

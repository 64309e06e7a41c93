"""Orthogonal polynomials, by their three-term recurrences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from exporter.authoring import Graph, Value, lowering
from exporter.ops.transcendental import acos, cos

_OVERLOADS = "default|x_scalar|n_scalar"


def _degree(g: Graph, n: Value) -> Value:
    """PyTorch truncates the degree, and takes one that int64 cannot hold as negative."""
    return g.cast(g.Where(g.Abs(n) < 2.0**63, n, -1), torch.int64)


def _recur(g: Graph, degree: Value, first: Value, advance: Callable[..., Value]) -> Value:
    """`advance(k, P[k], P[k-1])` is P[k+1]. It runs in the result's type, to overflow alike."""

    def step(i: Value, previous: Value, current: Value) -> list[Value]:
        following = advance(g.cast(i + 1, first.dtype), current, previous)
        return [current, g.Where(i + 1 < degree, following, current)]

    highest = g.ReduceMax(g.Concat(g.Reshape(degree, [-1]), [1], axis=0), keepdims=0)
    state = [g.full(g.out.shape, 1, first.dtype), g.Expand(first, list(g.out.shape))]
    result = g.loop(highest - 1, step, state)[1]
    return g.Where(degree > 0, result, g.cast(g.Equal(degree, 0), first.dtype))


# For x = cos(t): the first-degree polynomial's slope and offset, and the closed form.
_CHEBYSHEV: dict[str, tuple[int, int, Callable[..., Value]]] = {
    "t": (1, 0, lambda g, n, t: cos(g, n * t)),
    "u": (2, 0, lambda g, n, t: g.Sin((n + 1) * t) / g.Sin(t)),
    "v": (2, -1, lambda g, n, t: cos(g, (n + 0.5) * t) / cos(g, t * 0.5)),
    "w": (2, 1, lambda g, n, t: g.Sin((n + 0.5) * t) / g.Sin(t * 0.5)),
}


def _register_chebyshev(prefix: str, kind: str) -> None:
    slope, offset, closed_form = _CHEBYSHEV[kind]

    @lowering(f"special_{prefix}chebyshev_polynomial_{kind}.{_OVERLOADS}", promote="opmath")
    def chebyshev(g: Graph, x: Value, n: Value) -> Value:
        x, degree = x + x - 1 if prefix else x, _degree(g, n)
        is_wave = (g.Abs(x) < 1) & (degree > 8)
        angle = acos(g, g.cast(x, torch.float64))
        wave = g.cast(closed_form(g, g.cast(degree, torch.float64), angle), x.dtype)
        steps = g.Where(is_wave, 0, degree)
        recurred = _recur(g, steps, x * slope + offset, lambda _, p, q: (x + x) * p - q)
        return g.Where(is_wave, wave, recurred)


for _kind in _CHEBYSHEV:
    _register_chebyshev("", _kind)
    _register_chebyshev("shifted_", _kind)


def _hermite(g: Graph, x: Value, n: Value, factor: Any) -> Value:
    degree = _degree(g, n)
    is_too_high = degree > (512 if x.dtype == torch.float64 else 128)  # PyTorch's own limit
    x = x * factor
    result = _recur(g, g.Where(is_too_high, 0, degree), x, lambda k, p, q: x * p - k * factor * q)
    return g.Where(is_too_high, math.nan, result)


@lowering(f"special_hermite_polynomial_h.{_OVERLOADS}", promote="opmath")
def hermite_h(g: Graph, x: Value, n: Value) -> Value:
    return _hermite(g, x, n, 2)


@lowering(f"special_hermite_polynomial_he.{_OVERLOADS}", promote="opmath")
def hermite_he(g: Graph, x: Value, n: Value) -> Value:
    return _hermite(g, x, n, 1)


@lowering(f"special_laguerre_polynomial_l.{_OVERLOADS}", promote="opmath")
def laguerre(g: Graph, x: Value, n: Value) -> Value:
    return _recur(
        g, _degree(g, n), 1 - x, lambda k, p, q: ((k + k + (1 - x)) * p - k * q) / (k + 1)
    )


@lowering(f"special_legendre_polynomial_p.{_OVERLOADS}", promote="opmath")
def legendre(g: Graph, x: Value, n: Value) -> Value:
    return _recur(g, _degree(g, n), x, lambda k, p, q: ((k + k + 1) * x * p - k * q) / (k + 1))

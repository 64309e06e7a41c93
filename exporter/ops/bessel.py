"""Bessel and Airy functions: power series near zero, and expansions or integrals further out."""

from __future__ import annotations

import itertools
import math
import operator
from typing import Any

import numpy as np

from exporter.authoring import Graph, Value
from exporter.ops.series import gaussian_integral, horner, special, spread
from exporter.ops.transcendental import cos

#: Here the power series has lost as many digits as the asymptotic one has yet to gain.
_CROSSOVER = 12
_TERMS = 28


def _power_coefficients(order: float) -> list[float]:
    return [1 / (math.factorial(k) * math.gamma(k + order + 1)) for k in range(_TERMS)]


def _power_series(
    x: Value, order: int, sign: int, coefficients: list[float] | None = None
) -> Value:
    """I for a sign of 1, and J for -1."""
    total = horner(x * x * (sign / 4), coefficients or _power_coefficients(order))
    return total * x * 0.5 if order else total


def _logarithmic_series(g: Graph, x: Value, order: int, sign: int) -> Value:
    """The series that Y and K share but for a factor."""
    digammas = list(itertools.accumulate([-np.euler_gamma, *(1 / k for k in range(1, _TERMS + 1))]))
    weighted = [
        c * (digammas[k] + digammas[k + order]) / 2
        for k, c in enumerate(_power_coefficients(order))
    ]
    regular = _power_series(x, order, sign, weighted)
    total = (g.Log(x) - math.log(2)) * _power_series(x, order, sign) - regular
    return g.Where(g.Equal(x, 0), sign * math.inf, total + sign / x) if order else total


def _hankel_coefficients(order: float) -> list[float]:
    ratios = ((4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, 2 * _CROSSOVER))
    return list(itertools.accumulate(ratios, operator.mul, initial=1.0))


def _oscillation(g: Graph, x: Value, order: float, phase: float) -> Value:
    """Hankel's expansion of J, or of Y for a phase of a quarter turn."""
    coefficients, t = _hankel_coefficients(order), -g.Reciprocal(x * x)
    p, q = horner(t, coefficients[::2]), horner(t, coefficients[1::2]) / x
    # The phase is not subtracted from x, where a large x would swallow it.
    phase += (order / 2 + 0.25) * math.pi
    c, s = math.cos(phase), math.sin(phase)
    waves = (p * c + q * s) * cos(g, x) + (p * s - q * c) * g.Sin(x)
    return waves / g.Sqrt(x) * math.sqrt(2 / math.pi)


def _scaled_k_integral(g: Graph, x: Value, order: float) -> Value:
    """exp(x) * K(x) from 2 up, as the integral of exp(x - x cosh t) * cosh(order * t)."""
    root = spread(g, g.Sqrt(x) * math.sqrt(2))

    def integrand(u: Any) -> Value:
        sinh = u / root
        cosh = g.Sqrt(1 + sinh * sinh)
        growth = g.Pow(sinh + cosh, g.const(2 * order, x.dtype))
        return (growth + g.Reciprocal(growth)) / (root * cosh)

    return gaussian_integral(g, integrand)


def _register(order: int) -> None:
    def with_parity(g: Graph, x: Value, height: Value) -> Value:
        return height * g.Sign(x) if order else height

    @special(f"special_bessel_j{order}")
    def j(g: Graph, x: Value) -> Value:
        far = with_parity(g, x, _oscillation(g, g.Abs(x), order, 0))
        return g.Where(g.Abs(x) < _CROSSOVER, _power_series(x, order, -1), far)

    @special(f"special_bessel_y{order}")
    def y(g: Graph, x: Value) -> Value:
        near = _logarithmic_series(g, x, order, -1) * (2 / math.pi)
        return g.Where(x < _CROSSOVER, near, _oscillation(g, x, order, math.pi / 2))

    @special(f"special_i{order}e")
    def scaled_i(g: Graph, x: Value) -> Value:
        size = g.Abs(x)
        far = horner(-g.Reciprocal(size), _hankel_coefficients(order)) / g.Sqrt(size)
        far = with_parity(g, x, far / math.sqrt(math.tau))
        return g.Where(size < _CROSSOVER, _power_series(x, order, 1) * g.Exp(-size), far)

    @special("special_i1" if order else "i0", f"special_modified_bessel_i{order}")
    def i(g: Graph, x: Value) -> Value:
        return scaled_i(g, x) * g.Exp(g.Abs(x))

    @special(f"special_scaled_modified_bessel_k{order}")
    def scaled_k(g: Graph, x: Value) -> Value:
        near = _logarithmic_series(g, x, order, 1) * g.Exp(x)
        return g.Where(x < 2, near if order else -near, _scaled_k_integral(g, x, order))

    @special(f"special_modified_bessel_k{order}")
    def k(g: Graph, x: Value) -> Value:
        return scaled_k(g, x) * g.Exp(-x)


_register(0)
_register(1)


@special("special_airy_ai")
def airy_ai(g: Graph, x: Value) -> Value:
    size, cube = g.Abs(x), x * x * x / 9
    z = size * g.Sqrt(size) * (2 / 3)
    near = horner(cube, _power_coefficients(-1 / 3)) * 3 ** (-2 / 3)
    near = near - horner(cube, _power_coefficients(1 / 3)) * x * 3 ** (-4 / 3)
    decay = _scaled_k_integral(g, z, 1 / 3) * g.Exp(-z) / math.pi
    far = g.Where(x < 0, _oscillation(g, z, 1 / 3, -math.pi / 6), decay) * g.Sqrt(size / 3)
    return g.Where((z < 2) | ((x < 0) & (z < _CROSSOVER)), near, far)


@special("special_spherical_bessel_j0")
def spherical_j0(g: Graph, x: Value) -> Value:
    return g.Where(g.Equal(x, 0), 1, g.Where(g.IsInf(x), 0, g.Sin(x) / x))

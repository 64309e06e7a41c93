"""Entropy terms, `sinc`, and the operators that take a float apart."""

from __future__ import annotations

import math

import torch

from exporter.authoring import Graph, Value, lowering
from exporter.ops.series import special
from exporter.ops.transcendental import log1p


def _times_logarithm(g: Graph, x: Value, y: Value, logarithm: Value) -> Value:
    return g.Where(g.Equal(x, 0) & ~g.IsNaN(y), 0, x * logarithm)


@lowering("xlogy.Tensor|Scalar_Self|Scalar_Other", promote="opmath")
def xlogy(g: Graph, x: Value, y: Value) -> Value:
    return _times_logarithm(g, x, y, g.Log(y))


@lowering("special_xlog1py.default|self_scalar|other_scalar", promote="opmath")
def xlog1py(g: Graph, x: Value, y: Value) -> Value:
    return _times_logarithm(g, x, y, log1p(g, y))


@lowering("special_entr", promote="opmath")
def entropy(g: Graph, x: Value) -> Value:
    return g.Where(x < 0, -math.inf, -xlogy(g, x, x))


@special("sinc")
def sinc(g: Graph, x: Value) -> Value:
    angle = x * math.pi
    return g.Where(g.Equal(x, 0), 1, g.Sin(angle) / angle)


def _power_of_two(g: Graph, exponent: Value) -> Value:
    return g.Pow(g.const(2, exponent.dtype), exponent)


def _binade(g: Graph, size: Value) -> Value:
    """floor(log2(size)), exactly, for a finite float64 above 0."""
    nearest = g.Round(g.Log(size) / math.log(2))
    return nearest - g.cast(size < _power_of_two(g, nearest), size.dtype)


@lowering("frexp.Tensor")
def frexp(g: Graph, x: Value) -> list[Value]:
    x = g.cast(x, torch.float64)
    is_plain = (g.Abs(x) > 0) & ~g.IsInf(x)
    exponent = _binade(g, g.Abs(x))
    mantissa = g.Where(is_plain, x / _power_of_two(g, exponent), x) * 0.5
    return [mantissa, g.Where(is_plain, exponent + 1, 0)]


@special("nextafter")
def nextafter(g: Graph, x: Value, target: Value) -> Value:
    limits = torch.finfo(g.out.dtype)
    size, rises = g.Max(g.Abs(x), limits.tiny), target > x
    power = _power_of_two(g, _binade(g, size))
    # Steps are half as long just below a power of two.
    is_halved = g.Equal(size, power) & (rises ^ (x > 0)) & (size > limits.tiny)
    step = g.Where(is_halved, power * 0.5, power) * limits.eps
    moved = g.Where(g.IsInf(x), g.Sign(x) * limits.max, g.Where(rises, x + step, x - step))
    return g.Where(g.Equal(x, target) | g.IsNaN(target), target, moved)

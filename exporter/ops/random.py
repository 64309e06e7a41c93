"""Random numbers. They follow PyTorch's distributions, but come from the runtime's generator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from exporter.authoring import ExportError, Graph, Size, Value, composite, lowering

Tensor = torch.Tensor
_STAGGER = 17


def _draw(g: Graph, op_type: str, shape: Sequence[Size], dtype: torch.dtype) -> Value:
    wide = dtype if dtype == torch.float64 else torch.float32

    def fresh(shape: Sequence[Size]) -> Value:
        if all(isinstance(size, int) for size in shape) and shape:
            return g.op(op_type, shape=list(shape), dtype=wide)
        return g.op(f"{op_type}Like", g.full(shape, 0, wide), dtype=wide)

    # onnxruntime gives its nodes neighbouring seeds, so their streams move together, and begin
    # with nearly the same number. Each node after the first therefore starts further on.
    if not (skipped := next(g.draws) * _STAGGER):
        return fresh(shape)
    return g.reshape(g.slice(fresh([skipped + math.prod(shape)]), 0, skipped), shape)


def _precision(dtype: torch.dtype) -> int:
    return 1 - round(math.log2(torch.finfo(dtype).eps))


@lowering("rand.default|generator", "rand_like.default|generator")
def rand(g: Graph, *_: Any) -> Value:
    # Rounded down to what the type holds, so that it never reaches 1.
    levels = 2.0 ** _precision(g.out.dtype)
    draws = _draw(g, "RandomUniform", g.out.shape, g.out.dtype)
    return g.Min(g.Floor(draws * levels), levels - 1) / levels


@lowering("randn.default|generator", "randn_like.default|generator")
def randn(g: Graph, *_: Any) -> Value:
    return _draw(g, "RandomNormal", g.out.shape, g.out.dtype)


def _uniform(x: Tensor) -> Tensor:
    return torch.rand(x.shape, dtype=torch.float64, device=x.device)


def _integers(g: Graph, low: Any, high: Any) -> Value:
    if isinstance(low, int) and isinstance(high, int) and high - low >= 2**63:
        raise ExportError("the range is wider than int64 holds")
    # Two draws give 63 bits, which float64 cannot hold at once.
    upper, lower = (
        g.cast(_draw(g, "RandomUniform", g.out.shape, torch.float64) * 2.0**bits, torch.int64)
        for bits in (31, 32)
    )
    low, high = g.const(low, torch.int64), g.const(high, torch.int64)
    return g.Mod(upper * 2**32 + lower, high - low) + low


def _or_int64(dtype: Any) -> torch.dtype:
    """These schemas give their default type as a number."""
    return dtype if isinstance(dtype, torch.dtype) else torch.int64


def _integers_shape(*arguments: Any, dtype: Any, device: Any) -> Tensor:
    return torch.empty(arguments[-1], dtype=_or_int64(dtype), device=device)


@lowering("randint.default|generator|low|low_generator", meta=_integers_shape)
def randint(g: Graph, *arguments: Any, dtype: Any, device: Any) -> Value:
    return _integers(g, *(0, *arguments)[-3:-1])


@lowering("randint_like.default|Tensor|low_dtype", "random.to")
def randint_like(g: Graph, _: Value, *limits: Any) -> Value:
    return _integers(g, *(0, *limits)[-2:])


@lowering("random.default|from")
def random(g: Graph, x: Value, low: int = 0, high: int | None = None) -> Value:
    if high is None and x.dtype.is_floating_point:
        high = 2 ** _precision(x.dtype) + 1
    elif high is None:
        high = 2 if x.dtype == torch.bool else min(torch.iinfo(x.dtype).max + 1, 2**63 - 1)
    return _integers(g, low, high)


@composite("randperm.default|generator")
def randperm(count: Size, *, dtype: Any, device: Any) -> Tensor:
    return torch.rand(count, dtype=torch.float64, device=device).argsort().to(_or_int64(dtype))


@composite("uniform")
def uniform(x: Tensor, low: float, high: float) -> Tensor:
    return torch.rand_like(x) * (high - low) + low


@composite("normal_functional")
def normal_like(x: Tensor, mean: float, deviation: float) -> Tensor:
    return torch.randn_like(x) * deviation + mean


@composite("normal.Tensor_Tensor|Tensor_float|float_Tensor")
def normal(mean: Any, deviation: Any) -> Tensor:
    return torch.randn_like(mean + deviation) * deviation + mean


@composite("normal.float_float")
def normal_sized(mean: float, deviation: float, shape: Any, *, dtype: Any, device: Any) -> Tensor:
    return torch.randn(shape, dtype=dtype, device=device) * deviation + mean


@composite("log_normal")
def log_normal(x: Tensor, mean: float, deviation: float) -> Tensor:
    return normal_like(x, mean, deviation).exp()


@composite("exponential")
def exponential(x: Tensor, rate: float) -> Tensor:
    return (_uniform(x).log() / -rate).to(x.dtype)


@composite("cauchy")
def cauchy(x: Tensor, median: float, scale: float) -> Tensor:
    return (median + scale * ((_uniform(x) - 0.5) * math.pi).tan()).to(x.dtype)


@composite("geometric")
def geometric(x: Tensor, p: float) -> Tensor:
    return (_uniform(x).log() / math.log1p(-p)).ceil().to(x.dtype)


@composite("bernoulli.default|p|Tensor")
def bernoulli(x: Tensor, p: Any = None) -> Tensor:
    return (_uniform(x) < (x if p is None else p)).to(x.dtype)


@composite("multinomial")
def multinomial(weights: Tensor, count: Size, replacement: bool) -> Tensor:
    weights = weights.double()
    if not replacement:  # the first to arrive in a race of exponential clocks
        return (weights / exponential(weights, 1)).topk(count)[1]
    totals = weights.cumsum(-1)
    draws = _uniform(weights.new_empty(*weights.shape[:-1], count)) * totals[..., -1:]
    return torch.searchsorted(totals, draws, right=True)


@composite("native_dropout")
def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, torch.ones_like(x, dtype=torch.bool)
    kept = _uniform(x) >= p
    return x * kept * (0 if p == 1 else 1 / (1 - p)), kept


@composite("rrelu_with_noise_functional")
def rrelu_with_noise(
    x: Tensor, noise: Tensor, low: Any, high: Any, training: bool, _generator: Any
) -> Any:
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2), noise
    slopes = torch.where(x <= 0, uniform(x, low, high), 1)
    return x * slopes, slopes


@composite("rrelu")
def rrelu(x: Tensor, *settings: Any) -> Tensor:
    return rrelu_with_noise(x, x, *settings)[0]

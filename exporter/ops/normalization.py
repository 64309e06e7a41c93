"""Batch, layer, group, instance and RMS normalisation."""

from __future__ import annotations

import math
from typing import Any

import torch

from exporter.authoring import (
    Graph,
    Size,
    Value,
    composite,
    decompose,
    like_input,
    lowering,
    opmath,
)

aten = torch.ops.aten
Tensor = torch.Tensor


def _contiguous(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


def _given(
    g: Graph, parameter: Value | None, shape: Any, default: int, dtype: torch.dtype
) -> Value:
    return g.full(shape, default, dtype) if parameter is None else parameter


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Any) -> Tensor:
    x = x if weight is None else x * weight.reshape(shape)
    return x if bias is None else x + bias.reshape(shape)


def _standardised(x: Tensor, dims: list[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    x = x.to(opmath(x.dtype))
    variance, mean = torch.var_mean(x, dims, correction=0, keepdim=True)
    scale = torch.rsqrt(variance + eps)
    return (x - mean) * scale, mean, scale


def _per_channel(x: Any) -> list[int]:
    return [-1] + [1] * (len(x.shape) - 2)


@lowering("layer_norm", promote="result", meta=_contiguous)
def layer_norm(
    g: Graph, x: Value, shape: list[Size], weight: Any, bias: Any, eps: float, _cudnn: bool
) -> Any:
    if x.dtype == torch.float64:  # the operator keeps its statistics and epsilon in float32
        return NotImplemented
    inputs = [x, _given(g, weight, shape, 1, x.dtype), *([] if bias is None else [bias])]
    return g.LayerNormalization(*inputs, axis=-len(shape), epsilon=float(eps))


@composite("native_layer_norm")
def native_layer_norm(x: Tensor, shape: list[Size], weight: Any, bias: Any, eps: float) -> Any:
    result, mean, scale = _standardised(x, list(range(-len(shape), 0)), eps)
    kept = x.dtype if x.is_cpu and (weight is None or weight.dtype == x.dtype) else mean.dtype
    return _affine(result, weight, bias, shape).to(x.dtype), mean.to(kept), scale.to(kept)


def _rms_epsilon(dtype: torch.dtype, eps: float | None) -> float:
    return torch.finfo(opmath(dtype)).eps if eps is None else float(eps)


@lowering("rms_norm", since=23, promote="result", meta=_contiguous)
def rms_norm_operator(g: Graph, x: Value, shape: list[Size], weight: Any, eps: Any) -> Any:
    if x.dtype == torch.float64:
        return NotImplemented
    scale = _given(g, weight, shape, 1, x.dtype)
    return g.RMSNormalization(x, scale, axis=-len(shape), epsilon=_rms_epsilon(x.dtype, eps))


@composite("rms_norm")
def rms_norm(x: Tensor, shape: list[Size], weight: Any, eps: float | None) -> Tensor:
    wide = x.to(opmath(x.dtype))
    power = wide.pow(2).mean(list(range(-len(shape), 0)), keepdim=True)
    result = wide / torch.sqrt(power + _rms_epsilon(x.dtype, eps))
    return _affine(result, weight, None, shape).to(x.dtype)


@lowering("batch_norm", promote="result", meta=like_input)
def batch_norm(
    g: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    training: bool,
    _momentum: float,
    eps: float,
    _cudnn: bool,
) -> Any:
    if training or x.dtype == torch.float64:
        return NotImplemented
    weight, bias = (
        _given(g, weight, mean.shape, 1, x.dtype),
        _given(g, bias, mean.shape, 0, x.dtype),
    )
    return g.BatchNormalization(x, weight, bias, mean, variance, epsilon=float(eps))


@composite("native_batch_norm", "_native_batch_norm_legit")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    shape, dims = _per_channel(x), [0, *range(2, x.ndim)]
    if training:
        result, mean, scale = _standardised(x, dims, eps)
        mean, scale = mean.flatten(), scale.flatten()
        for running, batch in (
            (running_mean, mean),
            (running_variance, x.to(mean.dtype).var(dims)),
        ):
            if running is not None:
                running.copy_(running * (1 - momentum) + batch * momentum)
    else:
        wide = opmath(x.dtype)
        scale = torch.rsqrt(running_variance.to(wide) + eps)
        result = (x.to(wide) - running_mean.reshape(shape)) * scale.reshape(shape)
        mean, scale = (
            (x.new_zeros(0), x.new_zeros(0)) if x.is_cpu else (running_mean.clone(), scale)
        )
    kept = (x if weight is None else weight).dtype if x.is_cpu else opmath(x.dtype)
    return _affine(result, weight, bias, shape).to(x.dtype), mean.to(kept), scale.to(kept)


@composite("batch_norm")
def batch_norm_by_statistics(*arguments: Any) -> Tensor:
    return native_batch_norm(*arguments[:-1])[0]


@composite("_native_batch_norm_legit.no_stats")
def batch_norm_without_running(x: Tensor, weight: Any, bias: Any, *settings: Any) -> Any:
    return native_batch_norm(x, weight, bias, None, None, *settings)


@composite("_native_batch_norm_legit_no_training")
def batch_norm_in_eval(*arguments: Any) -> Any:
    return aten.native_batch_norm(*arguments[:5], False, *arguments[5:])


@composite("_batch_norm_with_update")
def batch_norm_with_update(*arguments: Any) -> Any:
    results = aten.native_batch_norm(*arguments[:5], True, *arguments[5:])
    return *results, arguments[0].new_zeros(0, dtype=torch.uint8)


@lowering("instance_norm", promote="result", meta=_contiguous)
def instance_norm(
    g: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    _running_variance: Value | None,
    use_input_stats: bool,
    _momentum: float,
    eps: float,
    _cudnn: bool,
) -> Any:
    if not use_input_stats or running_mean is not None or x.dtype == torch.float64 or x.rank < 3:
        return NotImplemented
    shape = x.shape[1:2]
    weight, bias = _given(g, weight, shape, 1, x.dtype), _given(g, bias, shape, 0, x.dtype)
    x = g.not_empty(x, x.shape[2:], "something to normalise")
    return g.InstanceNormalization(x, weight, bias, epsilon=float(eps))


@composite("group_norm")
def group_norm(x: Tensor, groups: int, weight: Any, bias: Any, eps: float, _cudnn: bool) -> Any:
    if x.dtype == torch.float64:
        return NotImplemented
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups).to(opmath(x.dtype))
    result = torch.instance_norm(grouped, None, None, None, None, True, 0.0, eps, False)
    return _affine(result.reshape(x.shape), weight, bias, _per_channel(x)).to(x.dtype)


@composite("native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Any,
    bias: Any,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    result, mean, scale = _standardised(
        x.reshape(batch, groups, channels // groups * area), [2], eps
    )
    result = _affine(result.reshape(x.shape), weight, bias, _per_channel(x))
    return result.to(x.dtype), mean.squeeze(2).to(x.dtype), scale.squeeze(2).to(x.dtype)


decompose("_weight_norm_interface")

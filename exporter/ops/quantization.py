"""Fake quantisation as arithmetic, since QuantizeLinear divides and so rounds ties differently."""

from __future__ import annotations

from typing import Any

import torch

from exporter.authoring import composite, opmath

Tensor = torch.Tensor


@composite("fake_quantize_per_tensor_affine.default|tensor_qparams")
def fake_quantize(x: Tensor, scale: Any, zero: Any, low: int, high: int) -> Tensor:
    scale = torch.as_tensor(scale, dtype=torch.float32, device=x.device)
    levels = (x.to(opmath(x.dtype)) * scale.reciprocal()).round() + zero
    return ((levels.clamp(low, high) - zero) * scale).to(x.dtype).reshape(x.shape)


@composite("fake_quantize_per_channel_affine")
def fake_quantize_channels(x: Tensor, scale: Tensor, zero: Tensor, axis: int, *limits: int) -> Any:
    if zero.is_floating_point():
        return NotImplemented
    shape = [-1] + [1] * (x.ndim - 1 - axis % x.ndim)
    return fake_quantize(x, scale.reshape(shape), zero.reshape(shape), *limits)

"""Quantisation-aware and PT2E models, as QuantizeLinear and DequantizeLinear."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from exporter.authoring import ExportError, Graph, Value, composite, lowering

Tensor = torch.Tensor
_BYTES = (torch.uint8, torch.int8)


class Grid(NamedTuple):
    """The numbers `(level - zero) * scale`, for the levels from `low` to `high`."""

    scale: Value
    zero: Value
    #: Along which the scale and the zero vary, if they do.
    axis: int | None
    low: int
    high: int

    @classmethod
    def of(cls, g: Graph, scale: Any, zero: Any, axis: int | None, low: int, high: int) -> Grid:
        scale = g.const(scale, torch.float32)
        scale = g.reshape(scale, []) if axis is None else scale
        zero = g.const(torch.zeros(scale.shape, dtype=torch.int32) if zero is None else zero)
        if zero.dtype.is_floating_point:
            raise ExportError("zero points must be integers")
        return cls(scale, g.reshape(zero, scale.shape), axis, low, high)

    def spread(self, g: Graph, x: Value) -> list[Value]:
        """The scale and the zero as floats that broadcast against `x`."""
        after = 0 if self.axis is None else x.rank - 1 - self.axis % x.rank
        floats = self.scale, g.cast(self.zero, torch.float32)
        return [g.unsqueeze(parameter, *range(1, 1 + after)) for parameter in floats]

    def fits(self, dtype: torch.dtype) -> bool:
        return torch.iinfo(dtype).min <= self.low and self.high <= torch.iinfo(dtype).max


def _level_ends(scale: Tensor, zero: Tensor, low: int, high: int) -> tuple[Tensor, Tensor]:
    return (low - zero) * scale, (high - zero) * scale


def _clipped(g: Graph, x: Value, grid: Grid) -> Value:
    """QuantizeLinear knows only the whole range of its type."""
    scale, zero = grid.spread(g, x)
    if x.const is not None and scale.const is not None and zero.const is not None:
        levels = (x.const.cpu() / scale.const.cpu()).round() + zero.const.cpu()
        if ((levels >= grid.low) & (levels <= grid.high)).all():
            return x
    low, high = g.call(_level_ends, scale, zero, grid.low, grid.high)
    return g.Clip(x, low, high) if grid.axis is None else g.Min(g.Max(x, low), high)


def _quantized(g: Graph, x: Value, grid: Grid, dtype: torch.dtype) -> Value:
    if dtype not in _BYTES or x.dtype == torch.float64:  # what QuantizeLinear cannot take
        scale, zero = grid.spread(g, x)
        x = x if x.dtype == torch.float64 else g.cast(x, torch.float32)
        levels = g.Round(x * g.cast(g.Reciprocal(scale), x.dtype)) + g.cast(zero, x.dtype)
        return g.cast(g.Clip(g.cast(levels, torch.float64), grid.low, grid.high), dtype)
    x = g.cast(x, torch.float32)
    if grid.high - grid.low < 255:
        x = _clipped(g, x, grid)
    return g.QuantizeLinear(x, grid.scale, g.cast(grid.zero, dtype), axis=grid.axis)


def _dequantized(g: Graph, levels: Value, grid: Grid) -> Value:
    # Not for an int32 bias: onnxruntime would fuse it into its layer and ignore its scale.
    if levels.dtype in _BYTES:
        zero = g.cast(grid.zero, levels.dtype)
        return g.DequantizeLinear(levels, grid.scale, zero, axis=grid.axis)
    floats = g.cast(levels, torch.float32), *grid.spread(g, levels)
    return g.call(lambda levels, scale, zero: (levels - zero) * scale, *floats)


def _like(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x)


@lowering("fake_quantize_per_channel_affine", meta=_like)
def fake_quantize_channels(g: Graph, x: Value, *settings: Any) -> Value:
    grid = Grid.of(g, *settings)
    dtype = next(filter(grid.fits, _BYTES), torch.int32)
    return _dequantized(g, _quantized(g, x, grid, dtype).shaped(x.shape), grid)


@lowering("fake_quantize_per_tensor_affine.default|tensor_qparams", meta=_like)
def fake_quantize(g: Graph, x: Value, scale: Any, zero: Any, low: int, high: int) -> Value:
    return fake_quantize_channels(g, x, scale, zero, None, low, high)


@composite("_fake_quantize_learnable_per_tensor_affine")
def learnt(x: Tensor, scale: Tensor, zero: Tensor, low: int, high: int, _gradient: Any) -> Tensor:
    zero = zero.round().clamp(low, high).int()
    return torch.fake_quantize_per_tensor_affine(x, scale, zero, low, high)


@composite("_fake_quantize_learnable_per_channel_affine")
def learnt_channels(x: Tensor, scale: Tensor, zero: Tensor, axis: int, *settings: Any) -> Tensor:
    low, high, _gradient = settings
    zero = zero.round().clamp(low, high).int()
    return torch.fake_quantize_per_channel_affine(x, scale, zero, axis, low, high)


@composite("fused_moving_avg_obs_fake_quant")
def observed(x: Tensor, observes: Tensor, quantizes: Tensor, *settings: Any) -> Tensor:
    _min, _max, scale, zero, _averaging, low, high, axis, per_channel, _symmetric = settings
    if observes.item():
        raise ExportError(
            "the observer still changes the scale on every call; "
            "first run model.apply(torch.ao.quantization.disable_observer)"
        )
    if not quantizes.item():
        return x.clone()
    if per_channel:
        return torch.fake_quantize_per_channel_affine(x, scale, zero, axis, low, high)
    return torch.fake_quantize_per_tensor_affine(x, scale, zero, low, high)


@lowering("quantized_decomposed::quantize_per_channel")
def quantize_channels(g: Graph, x: Value, *settings: Any) -> Value:
    return _quantized(g, x, Grid.of(g, *settings[:-1]), g.out.dtype)


@lowering("quantized_decomposed::quantize_per_tensor.default|tensor")
def quantize(g: Graph, x: Value, scale: Any, zero: Any, *settings: Any) -> Value:
    return quantize_channels(g, x, scale, zero, None, *settings)


@lowering("quantized_decomposed::dequantize_per_channel")
def dequantize_channels(g: Graph, levels: Value, *settings: Any, **_: Any) -> Value:
    return _dequantized(g, levels, Grid.of(g, *settings[:-1]))


@lowering("quantized_decomposed::dequantize_per_tensor.default|tensor")
def dequantize(g: Graph, levels: Value, scale: Any, zero: Any, *settings: Any, **_: Any) -> Value:
    return dequantize_channels(g, levels, scale, zero, None, *settings)


@composite("quantized_decomposed::choose_qparams.tensor")
def choose_grid(x: Tensor, low: int, high: int, smallest: float, _dtype: Any) -> Any:
    least, most = x.amin().clamp_max(0).reshape(1), x.amax().clamp_min(0).reshape(1)
    scale = ((most - least) / (high - low)).float().clamp_min(smallest)
    return scale.double(), (low - (least / scale).round()).clamp(low, high).long()

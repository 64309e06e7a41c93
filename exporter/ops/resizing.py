"""`interpolate` in every mode.

Resize derives its coordinates from the sizes, and rounds them in its own way. Where that could
differ from PyTorch, each output is gathered from its taps instead.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from exporter.authoring import ExportError, Graph, Size, Value, holds, known, lowering, opmath
from exporter.ops.pooling import with_spatial_sizes
from exporter.ops.pooling_windows import along

Tensor = torch.Tensor


@dataclass(frozen=True)
class Stretch:
    """What happens to one axis."""

    axis: int
    old: Size
    new: Size
    #: The user's scale factor, which sets the coordinates even where the size is rounded.
    factor: float | None
    align_corners: bool

    @property
    def follows_sizes(self) -> bool:
        if self.align_corners or self.factor is None:
            return True
        numerator, denominator = self.factor.as_integer_ratio()
        return known(self.old * numerator == self.new * denominator)

    @functools.cached_property
    def whole_ratio(self) -> int:
        """How many times longer the axis gets, or 0 if that is not a small whole number."""
        return next((k for k in range(1, 33) if known(self.new == self.old * k)), 0)

    def step(self, like: Tensor) -> Tensor:
        """The distance in the input between two outputs."""
        if self.factor is not None and not self.align_corners:
            return like.new_full((), 1 / self.factor)
        old, new = (like.new_full((), n - self.align_corners) for n in (self.old, self.new))
        return torch.where(new > 0, old / new, 0)

    def places(self, x: Tensor) -> Tensor:
        return torch.arange(self.new, device=x.device).to(x.dtype)


def _stretches(x: Any, rank: int, has_corners: bool, sizes: Any, *rest: Any) -> list[Stretch]:
    align_corners = has_corners and rest[0]
    factors: Any = rest[has_corners:]
    if len(factors) == 1 and not isinstance(factors[0], float):  # the `vec` overloads
        factors = factors[0] or [None] * rank
    olds = x.shape[2:]
    sizes = sizes or [_scaled(old, factor) for old, factor in zip(olds, factors, strict=True)]
    return [
        Stretch(axis, old, new, factor or None, align_corners)
        for axis, (old, new, factor) in enumerate(zip(olds, sizes, factors, strict=True), -rank)
    ]


def _scaled(size: Size, factor: float) -> Size:
    numerator, denominator = factor.as_integer_ratio()
    return size * numerator // denominator if denominator <= 1024 else torch.sym_int(size * factor)


def _resize(g: Graph, x: Value, stretches: list[Stretch], **attributes: Any) -> Value:
    if len(stretches) == 1:  # onnxruntime would also blend the channels of a 3-D tensor
        flat = Stretch(-2, 1, 1, None, False)
        return g.Squeeze(_resize(g, g.unsqueeze(x, 2), [flat, *stretches], **attributes), [2])
    ratios = [s.whole_ratio for s in stretches]
    if all(ratios):
        return g.Resize(x, None, [1, 1, *ratios], **attributes)
    return g.Resize(x, None, None, [*x.shape[:2], *(s.new for s in stretches)], **attributes)


def _gathered_nearest(x: Tensor, stretches: list[Stretch], shift: float, snaps: Any) -> Tensor:
    like = x.new_empty((), dtype=torch.float32)
    for s in reversed(stretches):  # the last axis is the slow one, so take it while it is small
        step = s.step(like)
        if not s.follows_sizes and snaps is not False:
            ratio = like.new_full((), s.old) / like.new_full((), s.new)
            is_whole = (ratio == 1) | (ratio == 0.5)
            step = torch.where(is_whole & like.new_full((), snaps, dtype=torch.bool), ratio, step)
        x = along(x, s.axis, ((s.places(like) + shift) * step).long().clamp_max(s.old - 1))
    return x


def _uses_pixel_kernel(out: Tensor) -> Any:
    """PyTorch's CPU kernel for small or channels-last images, which has habits of its own."""
    if out.ndim > 3 and known(out.stride(1) == 1) and known(out.shape[1] > 3):
        return True
    return out.ndim == 4 and out.shape[2] + out.shape[3] <= 128


def _rounds_down_alike(s: Stretch, shift: float) -> bool:
    """Whether PyTorch, and Resize in either precision, all pick floor(place * old / new)."""
    if not s.follows_sizes:
        return False
    old, new = (1, s.whole_ratio) if s.whole_ratio else (s.old, s.new)
    if not (isinstance(old, int) and isinstance(new, int)):
        return False
    step = np.float32(old / new)
    if s.whole_ratio and float(step) >= 1 / new:
        return True
    if not isinstance(s.new, int):
        return False
    places = np.arange(s.new, dtype=np.float32)
    picks = (places + shift) * step, places / np.float32(new / old), np.arange(s.new) / (new / old)
    return all(np.array_equal(np.floor(x), np.arange(s.new) * old // new) for x in picks)


def _nearest(shift: float, g: Graph, x: Value, stretches: list[Stretch]) -> Value:
    # That kernel ignores the scale factor of an axis whose size is kept or doubled.
    snaps = not shift and _uses_pixel_kernel(g.out)
    options = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric"}
    options["nearest_mode"] = "floor"

    def gathered() -> list[Value]:
        return [g.call(_gathered_nearest, x, stretches, shift, snaps)]

    def resized() -> list[Value]:
        return [_resize(g, x, stretches, **options)]

    def agrees(s: Stretch) -> Value:
        """Whether the runtime's Resize picks what PyTorch picks, tried on the axis's positions."""
        line = g.unsqueeze(g.arange(s.old, torch.float32), 0, 1)
        picks = g.call(_gathered_nearest, line, [replace(s, axis=-1)], shift, snaps)
        return g.ReduceSum(g.Abs(_resize(g, line, [s], **options) - picks), keepdims=0) < 1

    if x.dtype == torch.float64:
        return gathered()[0]
    doubtful = [s for s in stretches if not _rounds_down_alike(s, shift)]
    if not doubtful:
        return resized()[0]
    if shift or any(isinstance(s.old, int) and isinstance(s.new, int) for s in doubtful):
        return gathered()[0]
    return g.cond(functools.reduce(operator.and_, map(agrees, doubtful)), resized, gathered)[0]


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp_min(0)


def cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys' convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def _lanczos(distance: Tensor) -> Tensor:
    return torch.where(distance < 3, distance.sinc() * (distance / 3).sinc(), 0)


def _blend(x: Tensor, s: Stretch, taps: Tensor, weights: Tensor) -> Tensor:
    weights = weights[(..., *[None] * (-s.axis - 1))]
    return (along(x, s.axis, taps.long().clamp(0, s.old - 1)) * weights).sum(s.axis)


def _gathered_blend(x: Tensor, stretches: list[Stretch], radius: int) -> Tensor:
    for s in stretches:
        places, step = s.places(x), s.step(x)
        centres = places * step if s.align_corners else (places + 0.5) * step - 0.5
        if radius == 1:
            keeps_size = x.new_full((), s.new - s.old) == 0
            centres = torch.where(keeps_size, places, centres.clamp_min(0))
        reach = torch.arange(1 - radius, 1 + radius, device=x.device)
        taps = centres.floor().unsqueeze(1) + reach
        kernel = _triangle if radius == 1 else cubic
        x = _blend(x, s, taps, kernel((taps - centres.unsqueeze(1)).abs()))
    return x


def _floats(g: Graph, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        raise ExportError("PyTorch blends integers in fixed point; convert them to floats first")
    return g.cast(x, opmath(x.dtype))


def _smooth(radius: int, g: Graph, x: Value, stretches: list[Stretch]) -> Value:
    x = _floats(g, x)
    if x.dtype == torch.float64 or not all(s.follows_sizes for s in stretches):
        return g.call(_gathered_blend, x, stretches, radius)
    corners = "align_corners" if stretches[0].align_corners else "half_pixel"
    mode = "linear" if radius == 1 else "cubic"
    return _resize(g, x, stretches, mode=mode, coordinate_transformation_mode=corners)


def _filtered(x: Tensor, stretches: list[Stretch], radius: int, kernel: Any) -> Tensor:
    """Shrinking widens the kernel, whose weights then cover only what lies inside."""
    for s in stretches:
        if known(s.old == s.new):
            continue
        step = torch.where(x.new_full((), s.new - s.old) == 0, 1, s.step(x))
        widening = step.clamp_min(1)
        centres = (s.places(x) + 0.5).unsqueeze(1) * step
        if s.factor is not None and not s.align_corners:
            longest = math.ceil(1 / s.factor)
        else:
            longest = s.old // torch.sym_max(s.new - s.align_corners, 1) + 1
        first = (centres - radius * widening + 0.5).floor().clamp_min(0)
        taps = first + torch.arange(2 * radius * longest + 1, device=x.device)
        weights = kernel(((taps - centres + 0.5) / widening).abs()) * (taps < s.old)
        total = weights.sum(1, keepdim=True)
        # A tap without weight reads the first one, so that distant NaN stays out.
        taps = torch.where(weights == 0, first, taps)
        x = _blend(x, s, taps, weights / torch.where(total == 0, 1, total))
    return x


def _antialiased(radius: int, kernel: Any, g: Graph, x: Value, stretches: list[Stretch]) -> Value:
    height, width = stretches
    if not holds((width.new != 1) | (height.new == 1) | (height.new == height.old)):
        raise ExportError("at a width of 1, PyTorch repeats the first row instead of resizing")
    return g.call(_filtered, _floats(g, x), stretches, radius, kernel)


def _register(name: str, rank: int, method: Callable[..., Value], *settings: Any) -> None:
    has_corners = method is not _nearest

    def shape(x: Tensor, *arguments: Any) -> Tensor:
        return with_spatial_sizes(x, [s.new for s in _stretches(x, rank, has_corners, *arguments)])

    @lowering(f"{name}.default|vec", meta=shape)
    def upsample(g: Graph, x: Value, *arguments: Any) -> Value:
        return method(*settings, g, x, _stretches(x, rank, has_corners, *arguments))


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), start=1):
    _register(f"upsample_nearest{_rank}d", _rank, _nearest, 0)
    _register(f"_upsample_nearest_exact{_rank}d", _rank, _nearest, 0.5)
    _register(f"upsample_{_linear}{_rank}d", _rank, _smooth, 1)
_register("upsample_bicubic2d", 2, _smooth, 2)
_register("_upsample_bilinear2d_aa", 2, _antialiased, 1, _triangle)
_register("_upsample_bicubic2d_aa", 2, _antialiased, 2, functools.partial(cubic, a=-0.5))
_register("_upsample_lanczos2d_aa", 2, _antialiased, 3, _lanczos)

"""Pooling with a fixed kernel, as one ONNX operator where that is exact."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from exporter.authoring import (
    ExportError,
    Graph,
    Size,
    Value,
    composite,
    holds,
    known,
    lowering,
)
from exporter.ops.pooling_windows import window_max, window_sum

Tensor = torch.Tensor
_NATIVE = (torch.float32, torch.float16, torch.bfloat16)
_KEEPS_FINITE = re.compile(
    r"\w+Normalization|\w*(Relu|Sigmoid)|Elu|Selu|Gelu|Erf|HardSwish|Mish|Softplus|Tanh|Clip"
    r"|Add|Sub|Mul|Neg|Abs|Min|Max|Where|Cast|DequantizeLinear|MaxPool|AveragePool|ReduceMean"
    r"|Concat|Split|Slice|Pad|Reshape|Transpose|Squeeze|Unsqueeze"
)


@dataclass(frozen=True)
class Sweep:
    """How a kernel moves along one axis."""

    kernel: int
    stride: int
    pad: int
    dilation: int
    ceil_mode: bool

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def end_pad(self) -> int:
        """Padding that stands in for ceil mode, whose last window opsets and runtimes dispute."""
        return torch.sym_min(self.pad + self.stride, self.reach) - 1 if self.ceil_mode else self.pad

    def count(self, size: Size) -> Size:
        return (size + self.pad + self.end_pad - self.reach) // self.stride + 1

    def starts(self, size: Size, device: torch.device) -> Tensor:
        return torch.arange(self.count(size), device=device) * self.stride - self.pad


def sweeps_of(rank: int, kernel: Any, stride: Any, pad: Any, gap: Any, ceil: bool) -> list[Sweep]:
    def per_axis(setting: Any) -> list[int]:
        items = setting if isinstance(setting, list | tuple) else [setting]
        return list(items) * (rank if len(items) == 1 else 1)

    stride = kernel if stride is None or not per_axis(stride) else stride
    settings = zip(*map(per_axis, (kernel, stride, pad, gap)), strict=True)
    return [Sweep(k, s, p, d, ceil) for k, s, p, d in settings]


def with_lengths(x: Any, sweeps: Sequence[Sweep]) -> list[tuple[Sweep, Size]]:
    return list(zip(sweeps, x.shape[-len(sweeps) :], strict=True))


def with_spatial_sizes(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    """An empty tensor like `x` with other trailing sizes, channels last if `x` is."""
    shape = [*x.shape[: -len(sizes)], *sizes]
    if x.ndim == len(sizes) + 2 > 3 and known(x.stride(1) == 1) and not x.is_contiguous():
        return x.new_empty([shape[0], *sizes, shape[1]]).movedim(-1, 1)
    return x.new_empty(shape)


def _pooled(x: Tensor, sweeps: Sequence[Sweep]) -> Tensor:
    """PyTorch's shape function puts guards on the sizes in ceil mode."""
    if x.ndim - len(sweeps) not in (1, 2) or any(2 * s.pad > s.reach for s in sweeps):
        raise ExportError(f"the kernel or padding does not fit an input of shape {x.shape}")
    for sweep, size in with_lengths(x, sweeps):
        if not holds(size + sweep.pad + sweep.end_pad >= sweep.reach):
            raise ExportError(f"the kernel is larger than an input of shape {x.shape}")
    return with_spatial_sizes(x, [sweep.count(size) for sweep, size in with_lengths(x, sweeps)])


def _pool(g: Graph, op_type: str, x: Value, sweeps: Sequence[Sweep], **attributes: Any) -> Value:
    is_batched = x.rank == len(sweeps) + 2
    result = g.op(
        op_type,
        x if is_batched else g.unsqueeze(x, 0),
        kernel_shape=[s.kernel for s in sweeps],
        strides=[s.stride for s in sweeps],
        pads=[s.pad for s in sweeps] + [s.end_pad for s in sweeps],
        **attributes,
    )
    return result if is_batched else g.Squeeze(result, [0])


def gathered_max(x: Tensor, sweeps: Sequence[Sweep]) -> tuple[Tensor, Tensor]:
    positions = []
    for sweep, size in with_lengths(x, sweeps):
        taps = torch.arange(sweep.kernel, device=x.device) * sweep.dilation
        taps = sweep.starts(size, x.device).unsqueeze(1) + taps
        first = torch.where(taps < 0, taps[:, -1:], taps).amin(1, keepdim=True)
        positions.append(torch.where((taps < 0) | (taps >= size), first, taps))
    for sweep, size in with_lengths(x, sweeps):
        if sweep.pad and not holds(size >= sweep.dilation):
            raise ExportError("a dilated window may hold nothing but padding")
    return window_max(x, positions)


def _max_values(g: Graph, x: Value, sweeps: Sequence[Sweep]) -> Value:
    if not x.dtype.is_floating_point or any(s.end_pad >= s.kernel for s in sweeps):
        return g.call(gathered_max, x, sweeps)[0]
    dilations = [s.dilation for s in sweeps] if any(s.dilation > 1 for s in sweeps) else None

    def pooled(values: Value) -> Value:
        return _pool(g, "MaxPool", values.shaped(x.shape), sweeps, dilations=dilations)

    def careful() -> list[Value]:
        """Runtimes skip NaN, and turn a window of -inf into the lowest finite number."""
        is_nan = g.IsNaN(x)
        kinds = pooled(g.cast(is_nan, x.dtype) - g.cast(g.Equal(x, -math.inf), x.dtype))
        peaks = g.Where(kinds < 0, -math.inf, pooled(g.Where(is_nan, 0, x)))
        return [g.Where(kinds > 0, math.nan, peaks)]

    if _is_made_of_convolutions(x):
        return pooled(x)
    return g.cond(g.ReduceSum(x, keepdims=0) > -math.inf, lambda: [pooled(x)], careful)[0]


def _is_made_of_convolutions(x: Value) -> bool:
    """Such a tensor is finite unless a convolution's result is not. Tools expect no If there."""
    pending, seen = [x], set()
    while pending:
        value = pending.pop()
        if value.name in seen or not value.dtype.is_floating_point:
            continue
        seen.add(value.name)
        if value.node is None:
            if value.const is None or not value.const.float().isfinite().all():
                return False
        elif _KEEPS_FINITE.fullmatch(value.node.op_type):
            pending += value.node.read
        elif value.node.op_type not in ("Conv", "ConvTranspose"):
            return False
    return True


def gathered_average(x: Tensor, sweeps: Sequence[Sweep], counts_pad: bool, divisor: Any) -> Tensor:
    total, count = x, torch.ones((), dtype=torch.int64, device=x.device)
    for axis, (sweep, size) in enumerate(with_lengths(x, sweeps), start=-len(sweeps)):
        starts = sweep.starts(size, x.device)
        total = window_sum(total, axis, starts, starts + sweep.kernel, sweep.kernel)
        margin = sweep.pad * counts_pad
        lengths = (starts + sweep.kernel).clamp_max(size + margin) - starts.clamp_min(-margin)
        count = count.unsqueeze(-1) * lengths
    rounding = None if x.is_floating_point() else "trunc"
    return torch.div(total, divisor or count, rounding_mode=rounding).to(x.dtype)


def _register(rank: int) -> None:
    def max_shape(x: Tensor, *settings: Any) -> Tensor:
        return _pooled(x, sweeps_of(rank, *settings))

    @lowering(f"max_pool{rank}d", meta=max_shape)
    def max_pool(g: Graph, x: Value, *settings: Any) -> Value:
        return _max_values(g, x, sweeps_of(rank, *settings))

    @composite(f"max_pool{rank}d_with_indices")
    def max_pool_with_indices(x: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
        values = getattr(torch, f"max_pool{rank}d")(x, *settings)
        return values, gathered_max(x, sweeps_of(rank, *settings))[1]

    def average_shape(x: Tensor, kernel: Any, stride: Any, pad: Any, ceil: bool, *_: Any) -> Tensor:
        return max_shape(x, kernel, stride, pad, 1, ceil)

    lowering(f"avg_pool{rank}d", meta=average_shape)(functools.partial(_average_pool, rank))


def _average_pool(
    rank: int,
    g: Graph,
    x: Value,
    kernel: Any,
    stride: Any,
    pad: Any,
    ceil_mode: bool,
    counts_pad: bool,
    divisor: int | None = None,
) -> Value:
    sweeps = sweeps_of(rank, kernel, stride, pad, 1, ceil_mode)
    counts_pad = counts_pad and any(s.pad for s in sweeps)
    # PyTorch never counts what ceil mode adds, even when it counts the padding.
    overhangs = any(s.end_pad > s.pad for s in sweeps)
    if x.dtype not in _NATIVE or (counts_pad and overhangs and not divisor):
        return g.call(gathered_average, x, sweeps, counts_pad, divisor)
    if not divisor:
        return _pool(g, "AveragePool", x, sweeps, count_include_pad=int(counts_pad))
    average = _pool(g, "AveragePool", g.cast(x, torch.float32), sweeps, count_include_pad=1)
    return average * (math.prod(s.kernel for s in sweeps) / divisor)


for _rank in (1, 2, 3):
    _register(_rank)


@composite("max_unpool2d", "max_unpool3d")
def max_unpool(x: Tensor, indices: Tensor, sizes: list[Size], *_: Any) -> Tensor:
    lead = x.shape[: -len(sizes)]
    blank = x.new_zeros([*lead, math.prod(sizes)])
    return blank.scatter(-1, indices.flatten(len(lead)), x.flatten(len(lead))).view(*lead, *sizes)

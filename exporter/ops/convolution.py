"""Convolutions."""

from __future__ import annotations

from typing import Any

import torch

from exporter.authoring import ExportError, Graph, Value, composite, lowering


def _per_axis(weight: Any, *settings: list[int]) -> list[list[int]]:
    count = len(weight.shape) - 2
    return [[int(n) for n in (s * count if len(s) == 1 else s)] for s in settings]


def _convolved(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *_: Any,
) -> torch.Tensor:
    """PyTorch's shape function also picks a backend, which puts guards on the sizes."""
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    if x.ndim != weight.ndim or x.shape[1] != channels or x.dtype != weight.dtype:
        raise ExportError(f"a {x.dtype} input of shape {x.shape} does not fit its weight")
    shape = [x.shape[0], weight.shape[1] * groups if transposed else weight.shape[0]]
    settings = _per_axis(weight, stride, padding, dilation, output_padding)
    for size, kernel, step, pad, gap, extra in zip(
        x.shape[2:], weight.shape[2:], *settings, strict=True
    ):
        reach = gap * (kernel - 1) + 1 - 2 * pad
        shape.append(
            (size - 1) * step + reach + extra if transposed else (size - reach) // step + 1
        )
    if any(t.ndim > 3 and t.stride(1) == 1 and not t.is_contiguous() for t in (x, weight)):
        return x.new_empty([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)  # channels last
    return x.new_empty(shape)


@lowering("convolution", "_convolution", meta=_convolved)
def convolution(
    g: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *_: Any,
) -> Any:
    if x.dtype == torch.float64 or not x.dtype.is_floating_point:
        return NotImplemented
    stride, padding, dilation, extra = _per_axis(weight, stride, padding, dilation, output_padding)
    weight = g.not_empty(weight, weight.shape, "a weight that is not empty")
    inputs = [x, weight] if bias is None else [x, weight, bias]
    options: dict[str, Any] = {
        "strides": stride,
        "pads": padding * 2,
        "dilations": dilation,
        "group": groups,
    }
    if not transposed:
        return g.Conv(*inputs, **options)
    if all(e < s for e, s in zip(extra, stride, strict=True)):
        return g.ConvTranspose(*inputs, output_padding=extra, **options)
    # onnxruntime wants less output padding than stride, so pad and crop the full result instead.
    full = g.ConvTranspose(x, weight, **(options | {"pads": None}))
    result = g.Pad(full, [0, 0, *[0] * len(extra), 0, 0, *extra])
    for axis, pad in enumerate(padding, start=2):
        result = g.slice(result, axis, pad, pad + g.out.shape[axis])
    return result if bias is None else result + g.unsqueeze(bias, *range(1, x.rank - 1))


@composite("convolution", "_convolution")
def convolution_by_windows(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *_: Any,
) -> torch.Tensor:
    """For float64 and integers, which have no Conv kernel: a product with every window."""
    settings = _per_axis(weight, stride, padding, dilation, output_padding)
    kernel, spatial = weight.shape[2:], list(range(2, x.ndim))
    weight = weight.unflatten(0, (groups, -1))
    if transposed:
        weight = weight.transpose(1, 2).flip([axis + 1 for axis in spatial])
    for axis, taps, step, pad, gap, extra in zip(spatial, kernel, *settings, strict=True):
        reach, widths = gap * (taps - 1), (pad, pad)
        x = x.movedim(axis, -1)
        if transposed:  # an ordinary convolution of the input with zeros between its elements
            x = torch.constant_pad_nd(x.unsqueeze(-1), (0, step - 1)).flatten(-2)
            widths, step = (reach - pad, reach - pad + extra - (step - 1)), 1
        windows = torch.constant_pad_nd(x, widths).unfold(-1, reach + 1, step)
        x = windows[..., ::gap].movedim(-2, axis)
    shape = [x.shape[0], -1, *(x.shape[axis] for axis in spatial)]
    columns = x.flatten(-len(kernel)).flatten(2, -2).unflatten(1, (groups, -1))
    result = (weight.flatten(2) @ columns.transpose(3, 4).flatten(2, 3)).reshape(shape)
    return result if bias is None else result + bias.reshape(-1, *[1] * len(kernel))


@composite("conv_tbc")
def conv_tbc(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, pad: int) -> torch.Tensor:
    return torch.conv1d(x.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, pad).permute(2, 0, 1)

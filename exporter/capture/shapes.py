"""Shape functions for the commonest calls. PyTorch's take some 10 ms each on symbolic sizes."""

from __future__ import annotations

from typing import Any

import torch

from exporter.capture.schemas import leaves, map_arguments
from exporter.capture.sizes import example_of
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import FakeTensorMode, expression, new_fake


def _is_packed(x: torch.Tensor) -> bool:
    """Whether the example is contiguous."""
    expected = 1
    for size, stride in zip(reversed(x.shape), reversed(x.stride()), strict=True):
        if example_of(size) != 1 and example_of(stride) != expected:
            return False
        expected *= example_of(size)
    return True


def like_input(x: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
    """A `meta` function for an operator whose result is shaped and typed like its first input."""
    offset = x.storage_offset()
    return x if isinstance(offset, int) and not offset and _is_packed(x) else torch.empty_like(x)


def pointwise(mode: FakeTensorMode, func: Any, args: Any, kwargs: Any) -> torch.Tensor | None:
    """The result of an elementwise call on contiguous tensors that plainly broadcast, or None."""
    flat = leaves((args, kwargs))
    tensors = [x for x in flat if isinstance(x, torch.Tensor)]
    if (
        (torch.Tag.pointwise not in func.tags and func is not torch.ops.aten._to_copy.default)
        or kwargs.get("memory_format") not in (None, torch.preserve_format, torch.contiguous_format)
        or kwargs.get("device") is not None
        or any(isinstance(x, SYMBOLIC) for x in flat)
        or all(isinstance(size, int) for x in tensors for size in x.shape)
        or not all(x.device == tensors[0].device and _is_packed(x) for x in tensors)
    ):
        return None
    shape: list[Any] = [1] * max(x.ndim for x in tensors)
    for x in tensors:
        for axis, size in enumerate(x.shape, start=len(shape) - x.ndim):
            if expression(shape[axis]) == 1:
                shape[axis] = size
            elif expression(size) not in (1, expression(shape[axis])):
                return None
    small_args, small_kwargs = map_arguments(_one_element, torch.Tensor, (args, kwargs))
    try:
        example = func(*small_args, **small_kwargs)
    except RuntimeError:  # no kernel on the CPU, or bad arguments: PyTorch's function will say
        return None
    if not isinstance(example, torch.Tensor):
        return None
    return new_fake(mode, shape, None, example.dtype, tensors[0].device)


def _one_element(x: torch.Tensor) -> torch.Tensor:
    """Type promotion tells only scalars from other tensors."""
    return torch.ones([1] * min(x.ndim, 1), dtype=x.dtype, device="cpu")

"""Exports a function once and checks it on inputs of several sizes, in two runtimes."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import torch
from onnx.reference import ReferenceEvaluator

from tests.support import exported


def normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """The same numbers for the same shape, whichever tests ran before."""
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def awkward(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Many ties, with NaN and both infinities among them."""
    values = torch.tensor(
        [torch.nan, torch.inf, -torch.inf, -torch.inf, -1, 0, 1, 1, 2], dtype=dtype
    )
    return values[(normal(*shape).abs() * 1000).long() % len(values)]


def check_sizes(eager: Any, *calls: Any, reference: bool = True, **options: Any) -> onnx.ModelProto:
    """Each call lists tensors or shapes. The axes that vary between calls are dynamic."""
    first, *others = (
        tuple(x if isinstance(x, torch.Tensor) else normal(*x) for x in call) for call in calls
    )
    dynamic = tuple(
        {
            axis: "n_" + "_".join(map(str, sizes))
            for axis, sizes in enumerate(zip(*(x.shape for x in argument), strict=True))
            if len(set(sizes)) > 1
        }
        for argument in zip(first, *others, strict=True)
    )
    model = exported.check(
        lambda *xs: eager(*xs), *first, also=others, dynamic_shapes=dynamic, **options
    )
    if reference:
        feeds = {i.name: x.numpy() for i, x in zip(model.graph.input, first, strict=True)}
        with np.errstate(all="ignore"):
            actual = [torch.tensor(np.array(x)) for x in ReferenceEvaluator(model).run(None, feeds)]
        expected = exported.tensors(eager(*first))
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    return model

"""Matrix products."""

from __future__ import annotations

from typing import Any

import torch

from exporter.authoring import Graph, Value, composite, decompose, known, lowering
from exporter.ops.arithmetic import scaled


@lowering("matmul", "mm", "bmm", "mv", "dot", "vdot", "_int_mm", promote="result")
def matmul(g: Graph, x: Value, y: Value) -> Value:
    return g.full(g.out.shape, 0, x.dtype) if known(x.shape[-1] == 0) else x @ y


@lowering("linear", promote="result")
def linear(g: Graph, x: Value, weight: Value, bias: Value | None) -> Value:
    if x.rank == weight.rank == 2 and x.dtype.is_floating_point and known(x.shape[1] > 0):
        return g.Gemm(x, weight, *([] if bias is None else [bias]), transB=1)
    product = matmul(g, x, g.permute(weight, range(weight.rank)[::-1]))
    return product if bias is None else product + bias


def _accumulate(g: Graph, start: Value, product: Value, beta: Any, alpha: Any) -> Value:
    """With a beta of 0, even NaN in `start` is ignored."""
    product = scaled(product, alpha)
    return product if known(beta == 0) else product + scaled(start, beta)


@lowering("addmm", "addmv", "baddbmm", promote="result")
def addmm(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    is_plain = known(alpha == 1) and known(beta == 1) and known(x.shape[-1] > 0)
    if is_plain and y.rank == 2 and x.dtype.is_floating_point:
        return g.Gemm(x, y, start)
    return _accumulate(g, start, matmul(g, x, y), beta, alpha)


@lowering("addbmm", promote="opmath")
def addbmm(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    is_empty = known(x.shape[0] * x.shape[-1] == 0)
    total = g.full(g.out.shape, 0, x.dtype) if is_empty else g.ReduceSum(x @ y, [0], keepdims=0)
    return _accumulate(g, start, total, beta, alpha)


@lowering("addr", promote="opmath")
def addr(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    return _accumulate(g, start, g.unsqueeze(x, 1) * y, beta, alpha)


@composite("bilinear")
def bilinear(x: torch.Tensor, y: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
    mixed = torch.nn.functional.linear(y, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (mixed * x.unsqueeze(-2)).sum(-1, dtype=x.dtype)
    return result if bias is None else result + bias


@composite("mm", "bmm", "mv", "dot", complex=True)
def complex_matmul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.complex(x.real @ y.real - x.imag @ y.imag, x.real @ y.imag + x.imag @ y.real)


decompose("linalg_cross")

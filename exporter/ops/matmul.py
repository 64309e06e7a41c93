"""Matrix products."""

from __future__ import annotations

import functools
from typing import Any

import torch

from exporter.authoring import ExportError, Graph, Value, composite, decompose, known, lowering
from exporter.ops.arithmetic import scaled


@lowering("matmul", "mm", "bmm", "mv", "dot", "vdot", "_int_mm", promote="result")
def matmul(g: Graph, x: Value, y: Value) -> Value:
    if known(x.shape[-1] == 0):
        return g.full(g.out.shape, 0, x.dtype)
    # onnxruntime gets a vector times a transposed matrix wrong, so vectors become matrices.
    if y.rank == 1 < x.rank:
        return g.Squeeze(x @ g.unsqueeze(y, 1), [-1])
    if x.rank == 1 < y.rank:
        return g.Squeeze(g.unsqueeze(x, 0) @ y, [-2])
    return x @ y


def _projected(x: torch.Tensor, weight: torch.Tensor, _bias: Any) -> torch.Tensor:
    if x.shape[-1] != weight.shape[-1] or x.dtype != weight.dtype:
        raise ExportError(f"a {x.dtype} input of shape {x.shape} does not fit its weight")
    return x.new_empty([*x.shape[:-1], *weight.shape[:-1]])


@lowering("linear", promote="result", meta=_projected)
def linear(g: Graph, x: Value, weight: Value, bias: Value | None) -> Value:
    if x.rank == weight.rank == 2 and x.dtype.is_floating_point and known(x.shape[1] > 0):
        return g.Gemm(x, weight, *([] if bias is None else [bias]), transB=1)
    product = matmul(g, x, g.permute(weight, range(weight.rank)[::-1]))
    return product if bias is None else product + bias


def _accumulate(g: Graph, start: Value, product: Value, beta: Any, alpha: Any) -> Value:
    """With a beta of 0, even NaN in `start` is ignored."""
    product = scaled(product, alpha)
    return product if known(beta == 0) else product + scaled(start, beta)


@lowering("addmm", "baddbmm", promote="result")
def addmm(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    is_plain = known(alpha == 1) and known(beta == 1) and known(x.shape[-1] > 0)
    if is_plain and y.rank == 2 and x.dtype.is_floating_point:
        return g.Gemm(x, y, start)
    return _accumulate(g, start, matmul(g, x, y), beta, alpha)


def _summed_vector(start: torch.Tensor, x: torch.Tensor, y: torch.Tensor, **_: Any) -> torch.Tensor:
    """With an empty matrix, PyTorch does not broadcast `start`."""
    if known(x.numel() == 0):
        return start.new_empty(start.shape)
    return x @ y + start


@lowering("addmv", promote="result", meta=_summed_vector)
def addmv(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    if known(x.shape[0] * x.shape[1] == 0):
        return _accumulate(g, start, g.full(start.shape, 0, x.dtype), beta, alpha)
    if start.rank == 0 or not known(start.shape[0] == x.shape[0]):
        x = g.not_empty(x, x.shape, "a matrix with elements")
    return addmm(g, start, x, y, beta=beta, alpha=alpha)


@lowering("addbmm", promote="opmath")
def addbmm(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    is_empty = known(x.shape[0] * x.shape[-1] == 0)
    total = g.full(g.out.shape, 0, x.dtype) if is_empty else g.ReduceSum(x @ y, [0], keepdims=0)
    return _accumulate(g, start, total, beta, alpha)


@lowering("addr", promote="opmath")
def addr(g: Graph, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    return _accumulate(g, start, g.unsqueeze(x, 1) * y, beta, alpha)


def _grouped(x: torch.Tensor, weights: torch.Tensor, *_: Any) -> torch.Tensor:
    return x.new_empty([*x.shape[:-1], weights.shape[-1]])


@lowering("_grouped_mm", "transformers::grouped_mm_fallback", meta=_grouped)
def grouped_matmul(g: Graph, x: Value, weights: Value, ends: Value | None, *options: Any) -> Any:
    """Each run of rows times its own matrix, as in a mixture of experts."""
    if ends is None or (x.rank, weights.rank) != (2, 3) or any(o is not None for o in options):
        return NotImplemented
    count = weights.shape[0]
    edges = g.Concat([0], g.cast(ends, torch.int64), [x.shape[0]], axis=0)
    lengths = g.slice(edges, 0, 1) - g.slice(edges, 0, 0, -1)
    *runs, _ = g.Split(x, lengths, axis=0, outputs=count + 1)
    products = [run @ g.Gather(weights, i) for i, run in enumerate(runs)]
    unused = g.Concat([0, 0], g.slice(lengths, 0, -1), [0], axis=0)
    return g.Pad(g.Concat(*products, axis=0), unused)


@composite("_scaled_mm")
def scaled_matmul(x: torch.Tensor, y: torch.Tensor, *settings: Any) -> Any:
    """A product of float8 matrices, each with one scale or with one for each row or column."""
    x_scale, y_scale, bias, result_scale, dtype, _fast = settings
    is_blocked = x_scale.numel() not in (1, x.shape[0]) or y_scale.numel() not in (1, y.shape[1])
    if is_blocked or result_scale is not None:
        return NotImplemented
    product = (x.float() @ y.float()) * x_scale.reshape(-1, 1) * y_scale.reshape(-1)
    return (product if bias is None else product + bias).to(dtype or x.dtype)


@composite("bilinear")
def bilinear(x: torch.Tensor, y: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
    mixed = torch.nn.functional.linear(y, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (mixed * x.unsqueeze(-2)).sum(-1, dtype=x.dtype)
    return result if bias is None else result + bias


# PyTorch's own forms of the next three would fix a dynamic size.
@composite("linalg_multi_dot")
def multi_dot(tensors: list[torch.Tensor]) -> Any:
    if all(isinstance(size, int) for x in tensors for size in x.shape):
        return NotImplemented
    return functools.reduce(torch.matmul, tensors)


@composite("kron")
def kron(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    rank = max(x.ndim, y.ndim)
    outer, inner = ([1] * (rank - t.ndim) + list(t.shape) for t in (x, y))
    x = x.reshape([n for size in outer for n in (size, 1)])
    y = y.reshape([n for size in inner for n in (1, size)])
    return (x * y).reshape([a * b for a, b in zip(outer, inner, strict=True)])


@composite("cov")
def covariance(x: torch.Tensor, *, correction: int, fweights: Any, aweights: Any) -> torch.Tensor:
    x = torch.atleast_2d(x if x.is_floating_point() else x.to(torch.get_default_dtype()))
    x = x if aweights is None else x.to(torch.promote_types(x.dtype, aweights.dtype))
    weights = torch.ones_like(x[0])
    for given in (fweights, aweights):
        weights = weights if given is None else weights * given.to(x.dtype)
    total = weights.sum()
    centred = x - (x * weights).sum(1, keepdim=True) / total
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    return (centred @ (centred * weights).t() / (total - lost).clamp_min(0)).squeeze()


@composite("mm", "bmm", "mv", "dot", complex=True)
def complex_matmul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.complex(x.real @ y.real - x.imag @ y.imag, x.real @ y.imag + x.imag @ y.real)


decompose("linalg_cross")

"""Singular values, symmetric eigenvalues, pseudoinverses and least squares, by Jacobi rotations.

The vectors themselves are refused: their signs are whatever PyTorch's LAPACK happens to choose.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn

import torch

from exporter.authoring import ExportError, Graph, Value, composite, holds, known, lowering
from exporter.ops.elimination import is_vector
from exporter.ops.matrices import identity, magnitude, mirrored, total, transposed, widened
from exporter.ops.series import any_true

Tensor = torch.Tensor
_MAX_SWEEPS = 60


def _orthogonalised(g: Graph, x: Value, *followers: Value) -> list[Value]:
    """Rotate pairs of rows until all are orthogonal, and rotate the followers' rows alike."""
    count, rows = x.shape[-2], g.arange(x.shape[-2])

    def rotate(i: Value, changed: Value, a: Value, *others: Value) -> list[Value]:
        partners = g.Mod(i - rows, count)  # over a sweep, each row meets every other one
        b = g.Gather(a, partners, axis=-2)
        own, overlap = total(g, a * a, -1), total(g, a * b, -1)
        theirs, order = g.Gather(own, partners, axis=-2), g.Unsqueeze(partners - rows, [1])
        turns = (g.Abs(overlap) > g.Sqrt(own * theirs) * 1e-15 + 1e-150) & ~g.Equal(order, 0)
        gap = theirs - own
        sign = g.Sign(g.Where(g.Equal(gap, 0), g.cast(order, a.dtype), gap))
        root = g.Sqrt(gap * gap + 4 * overlap * overlap)
        tangent = g.Where(turns, (overlap + overlap) / (gap + sign * root), 0)
        secant = g.Sqrt(1 + tangent * tangent)
        rotated = [(y - tangent * g.Gather(y, partners, axis=-2)) / secant for y in (a, *others)]
        return [changed | any_true(g, turns), *rotated]

    def sweep(_: Value, _changed: Value, *state: Value) -> list[Value]:
        return g.loop(count, rotate, [g.const(False), *state])

    return g.loop(_MAX_SWEEPS, sweep, [g.const(True), x, *followers], lambda changed, *_: changed)[
        1:
    ]


def _is_tall(x: Value) -> bool:
    """Rotating the shorter side is quicker, but either is right."""
    height, width = x.shape[-2:]
    return known(height > width) or (isinstance(width, int) and not isinstance(height, int))


def _singular_values(g: Graph, x: Value) -> Value:
    """In descending order."""
    count = torch.sym_min(*x.shape[-2:])
    x = transposed(g, x) if _is_tall(x) else x
    scale = magnitude(g, x, -2, -1)
    (rows,) = _orthogonalised(g, (x / scale).shaped(x.shape))
    lengths = g.Squeeze(g.Sqrt(total(g, rows * rows, -1)) * scale, [-1])
    # Adding zeros spreads any NaN to every value, wherever TopK would have put it.
    return g.TopK(lengths, [count], outputs=2)[0] + total(g, lengths * 0, -1)


def _values_shape(x: Tensor, *_: Any, **__: Any) -> Tensor:
    return x.new_empty([*x.shape[:-2], torch.sym_min(*x.shape[-2:])])


@lowering("linalg_svdvals", meta=_values_shape)
def svdvals(g: Graph, x: Value, *, driver: Any) -> Value:
    return _singular_values(g, widened(g, x))


@lowering("linalg_eigvalsh", meta=_values_shape)
def eigvalsh(g: Graph, x: Value, triangle: str) -> Value:
    # Shifted until no eigenvalue is negative, they are the singular values.
    a = mirrored(g, widened(g, x), triangle.upper() == "U")
    shift = g.ReduceMax(total(g, g.Abs(a), -1), [-2])
    lowered = _singular_values(g, (identity(g, x.shape[-2:]) * shift - a).shaped(x.shape))
    return g.Squeeze(shift, [-1]) - lowered


@composite("linalg_matrix_norm")
def matrix_norm(x: Tensor, order: Any, dims: list[int], keepdim: bool, *, dtype: Any) -> Any:
    """PyTorch's own definition fixes the sizes for these orders."""
    if abs(order) not in (1, math.inf) or known(x.numel() == 0):
        return NotImplemented
    summed, compared = dims if abs(order) == 1 else dims[::-1]
    sums = torch.linalg.vector_norm(x, 1, summed, True, dtype=dtype)
    result = (sums.amax if order > 0 else sums.amin)(compared, keepdim=True)
    return result if keepdim else result.squeeze(dims)


def _refuse_vectors(instead: str) -> NoReturn:
    raise ExportError(
        f"the signs of its vectors depend on PyTorch's LAPACK; {instead} is supported"
    )


@composite("_linalg_svd")
def svd(x: Tensor, _full: bool, with_vectors: bool, *, driver: Any) -> tuple[Tensor, ...]:
    if with_vectors:
        _refuse_vectors("torch.linalg.svdvals")
    return x.new_empty(0), torch.linalg.svdvals(x), x.new_empty(0)


@composite("_linalg_eigh")
def eigh(x: Tensor, triangle: str, with_vectors: bool) -> tuple[Tensor, Tensor]:
    if with_vectors:
        _refuse_vectors("torch.linalg.eigvalsh")
    return torch.linalg.eigvalsh(x, triangle), x.new_empty(0)


def _tolerances(x: Tensor, absolute: Any, relative: Any) -> list[Tensor]:
    """PyTorch's defaults: the relative one applies unless an absolute one is positive."""

    def as_tensor(number: Any) -> Tensor:
        is_tensor = isinstance(number, Tensor)
        return number.double() if is_tensor else x.new_full((), number, dtype=torch.float64)

    absolute = as_tensor(0 if absolute is None else absolute)
    if relative is None:
        usual = as_tensor(torch.sym_max(*x.shape[-2:])) * torch.finfo(x.dtype).eps
        relative = torch.where(absolute > 0, 0, usual)
    return [absolute.unsqueeze(-1), as_tensor(relative).unsqueeze(-1)]


def _significant(values: Tensor, absolute: Tensor, relative: Tensor) -> Tensor:
    return values > torch.maximum(absolute, relative * values.amax(-1, keepdim=True))


def _symmetric(x: Tensor) -> Tensor:
    return x.tril() + x.tril(-1).mT


@composite("linalg_matrix_rank.atol_rtol_tensor|atol_rtol_float")
def matrix_rank(x: Tensor, *, atol: Any, rtol: Any, hermitian: bool) -> Tensor:
    if known(x.numel() == 0):
        return x.new_zeros(x.shape[:-2], dtype=torch.int64)
    values = torch.linalg.svdvals((_symmetric(x) if hermitian else x).double())
    return _significant(values, *_tolerances(x, atol, rtol)).sum(-1)


@composite("linalg_matrix_rank.default|tol_tensor")
def matrix_rank_with_tolerance(x: Tensor, tolerance: Any, hermitian: bool) -> Tensor:
    return matrix_rank(x, atol=tolerance, rtol=0.0, hermitian=hermitian)


@lowering("linalg_pinv.atol_rtol_tensor", meta=lambda x, **_: x.new_empty(x.mT.shape))
def pinv(g: Graph, x: Value, *, atol: Any, rtol: Any, hermitian: bool) -> Value:
    tolerances = g.call(_tolerances, x, atol, rtol)
    a = mirrored(g, widened(g, x), False) if hermitian else widened(g, x)
    a = transposed(g, a) if _is_tall(x) else a
    scale, ones = magnitude(g, a, -2, -1), identity(g, [*a.shape[:-1], a.shape[-2]])
    rows, rotation = _orthogonalised(g, (a / scale).shaped(a.shape), ones)
    squares = total(g, rows * rows, -1)
    values = g.Squeeze(g.Sqrt(squares) * scale, [-1]).shaped(a.shape[:-1])
    kept = g.unsqueeze(g.call(_significant, values, *tolerances), -1)
    inverted = g.Where(kept, rows / squares, rows * 0) / scale
    result = (transposed(g, rotation) @ inverted).shaped(a.shape)
    return result if _is_tall(x) else transposed(g, result)


@composite("linalg_lstsq")
def lstsq(a: Tensor, b: Tensor, rcond: float | None, *, driver: str | None) -> tuple[Tensor, ...]:
    driver = (driver or ("gelsy" if a.device.type == "cpu" else "gels")).lower()
    targets = (b.unsqueeze(-1) if is_vector(a, b) else b).double()
    batch = torch.broadcast_shapes(a.shape[:-2], targets.shape[:-2])
    if driver == "gels":
        rcond = 0.0
    elif rcond is not None and rcond < 0:
        rcond = torch.finfo(a.dtype).eps
    wide, cutoff = a.double().expand(*batch, -1, -1), _tolerances(a, None, rcond)[1].squeeze(-1)
    solution = torch.linalg.pinv(wide, rtol=cutoff) @ targets
    rank = matrix_rank(wide, atol=None, rtol=cutoff, hermitian=False)
    nothing = a.new_empty(0)
    residuals = nothing
    if driver != "gelsy" and holds(a.shape[-2] > a.shape[-1]):
        residuals = (wide @ solution - targets).square().sum(-2).to(a.dtype)
        if driver != "gels":  # PyTorch returns them only at full rank
            if batch:
                raise ExportError("the residuals' rank depends on the data; use the default driver")
            residuals = residuals.masked_select(rank == a.shape[-1])
    return (
        (solution.squeeze(-1) if is_vector(a, b) else solution).to(a.dtype),
        residuals,
        nothing.long() if driver == "gels" else rank,
        torch.linalg.svdvals(wide).to(a.dtype) if driver in ("gelsd", "gelss") else nothing,
    )

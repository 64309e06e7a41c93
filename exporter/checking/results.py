"""Compares two results."""

from __future__ import annotations

import torch

#: How far a runtime's float32 result may be from PyTorch's, relative to the value or to a fifth
#: of the tensor's largest. A whole model's rounding errors add up, and cancel around zero.
TOLERANCE = 1e-3
_HALF_TOLERANCE = 2e-2


def difference(got: torch.Tensor, wanted: torch.Tensor, tolerance: float = TOLERANCE) -> str | None:
    """How `got` differs from `wanted`, in words, or None."""
    got, wanted = (
        torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in (got, wanted)
    )
    got, wanted = got.cpu(), wanted.cpu()
    if got.shape != wanted.shape:
        return f"has shape {list(got.shape)} instead of {list(wanted.shape)}"
    if got.dtype == wanted.dtype and wanted.itemsize > 1 and torch.equal(got, wanted):
        return None
    if wanted.is_floating_point():
        tolerance = _HALF_TOLERANCE if wanted.itemsize < 4 else tolerance
        dtype = torch.float32 if wanted.itemsize < 4 else wanted.dtype
        got, wanted = got.to(dtype), wanted.to(dtype)
        sizes = wanted.abs()
        sizes.masked_fill_(~(sizes < 1e30), 0)  # not the values that masks stand for
        scale = float(sizes.max()) if sizes.numel() else 0
        agree = torch.isclose(got, wanted, tolerance, tolerance * scale / 5, equal_nan=True)
    else:
        agree = got.to(wanted.dtype) == wanted
    if agree.all():
        return None
    first = [x[~agree][0].item() for x in (got, wanted)]
    return (
        f"differs in {int((~agree).sum())} of {agree.numel()} elements, "
        f"such as {first[0]:.6g} instead of {first[1]:.6g}"
    )

"""Windows and frequency grids for Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from exporter.authoring import Size, composite, for_symbolic_sizes

Tensor = torch.Tensor


@for_symbolic_sizes(torch.fft.fftfreq)
@composite("fft_fftfreq")
def fftfreq(n: Size, d: float = 1, *, dtype: Any = None, device: Any = None) -> Tensor:
    places = (torch.arange(n, device=device) + n // 2) % n - n // 2
    return (places.double() / n / d).to(dtype or torch.get_default_dtype())


@for_symbolic_sizes(torch.fft.rfftfreq)
@composite("fft_rfftfreq")
def rfftfreq(n: Size, d: float = 1, *, dtype: Any = None, device: Any = None) -> Tensor:
    places = torch.arange(n // 2 + 1, device=device)
    return (places.double() / n / d).to(dtype or torch.get_default_dtype())


def _register(name: str, height: Callable[..., Tensor], *more_overloads: str) -> None:
    """`height` describes the window between -1 and 1."""

    @for_symbolic_sizes(getattr(torch, name))
    @composite("|".join([f"{name}.default|periodic", *more_overloads]))
    def window(
        window_length: Size,
        periodic: bool = True,
        *shape: float,
        dtype: Any = None,
        device: Any = None,
        layout: Any = None,
        requires_grad: bool = False,
        **named: float,
    ) -> Tensor:
        places = torch.arange(window_length, device=device).double()
        length = places.new_full((), window_length)
        heights = height(2 * places / (length - (not periodic)) - 1, *shape, **named)
        return torch.where(length > 1, heights, 1).to(dtype or torch.get_default_dtype())


def _cosine(t: Tensor, alpha: float = 0.54, beta: float = 0.46) -> Tensor:
    return alpha + beta * (math.pi * t).cos()


def _kaiser(t: Tensor, beta: float = 12.0) -> Tensor:
    return (beta * (1 - t * t).sqrt()).i0() / t.new_full((), beta).i0()


_register("hamming_window", _cosine, "periodic_alpha", "periodic_alpha_beta")
_register("hann_window", lambda t: _cosine(t, 0.5, 0.5))
_register("blackman_window", lambda t: _cosine(t, 0.42, 0.5) + _cosine(2 * t, 0, 0.08))
_register("bartlett_window", lambda t: 1 - t.abs())
_register("kaiser_window", _kaiser, "beta")

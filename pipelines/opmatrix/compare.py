"""Compares outputs, and words what went wrong so that two runs say the same."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

#: Relative and absolute. Integers and booleans must be equal.
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-3, 1e-4), "float64": (1e-6, 1e-7)}
_ONNX = Path(onnx.__file__).parent
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Non-zero status code returned while running "
    r"| Name:'[^']*' Status Message:|(?<!\S)/\S+:\d+ (?:.*?\(.*?\)(?: const)? )?| at 0x\w+"
)


class Fault(NamedTuple):
    #: The same in every run.
    summary: str
    detail: str = ""


def difference(
    actual: Sequence[Any], expected: Sequence[Any], values: bool = True, *, exact: bool = False
) -> Fault | None:
    if len(actual) != len(expected):
        return Fault(f"wrong number of outputs: {len(actual)}, expected {len(expected)}")
    for i, pair in enumerate(zip(actual, expected, strict=True)):
        got, want = map(np.asarray, pair)
        if got.shape != want.shape:
            return Fault(f"wrong shape in output {i}", f"{got.shape}, expected {want.shape}")
        if got.dtype != want.dtype:
            return Fault(f"wrong type in output {i}: {got.dtype}, expected {want.dtype}")
        if not values:
            continue
        if want.dtype.name in TOLERANCES:
            relative, absolute = (0.0, 0.0) if exact else TOLERANCES[want.dtype.name]
            close = np.isclose(got, want, relative, absolute, equal_nan=True)
        else:
            close = got == want
        if not close.all():
            detail = f"{got[~close][:5]}, expected {want[~close][:5]}"
            return Fault(
                f"wrong values in output {i}", f"{(~close).sum()} of {close.size}: {detail}"
            )
    return None


def fault_of(error: BaseException) -> Fault:
    """Names the root cause, and the file of ONNX that raised it."""
    detail = "".join(traceback.format_exception(error))
    while error.__cause__ is not None:
        error = error.__cause__
    text = _NOISE.sub("", " ".join(str(error).partition("\n  at ")[0].split()))
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    inside = [file.relative_to(_ONNX.parent) for file in files if file.is_relative_to(_ONNX)]
    place = f" (in {inside[-1].as_posix()})" if inside else ""
    return Fault(f"{type(error).__name__}: {text[:300]}{place}", detail)

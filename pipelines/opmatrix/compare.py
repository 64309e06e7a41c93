"""Compares outputs, and words what went wrong so that two runs say the same."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from pipelines.opmatrix.tolerances import DEFAULT, Tolerances

_ONNX = Path(onnx.__file__).parent
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |Non-zero status code returned while running "
    r"| Name:'[^']*' Status Message:|(?<!\S)/\S+:\d+ (?:.*?\(.*?\)(?: const)? )?| at 0x\w+"
)


class Fault(NamedTuple):
    #: The same in every run.
    summary: str
    detail: str = ""


class Expectation(NamedTuple):
    feeds: dict[str, np.ndarray]
    outputs: list[np.ndarray]
    #: None where only shapes and types are defined: random numbers, uninitialised memory.
    tolerances: Tolerances | None

    def difference(self, actual: Sequence[Any]) -> Fault | None:
        return difference(actual, self.outputs, self.tolerances)


def difference(
    actual: Sequence[Any], expected: Sequence[Any], tolerances: Tolerances | None = DEFAULT
) -> Fault | None:
    """How the outputs differ, if they do. With no tolerances, their values are not compared."""
    if len(actual) != len(expected):
        return Fault(f"wrong number of outputs: {len(actual)}, expected {len(expected)}")
    for i, pair in enumerate(zip(actual, expected, strict=True)):
        got, want = map(np.asarray, pair)
        if got.shape != want.shape:
            return Fault(f"wrong shape in output {i}", f"{got.shape}, expected {want.shape}")
        if got.dtype != want.dtype:
            return Fault(f"wrong type in output {i}: {got.dtype}, expected {want.dtype}")
        if tolerances is not None and (detail := _wrong_values(got, want, tolerances)):
            return Fault(f"wrong values in output {i}", detail)
    return None


def _wrong_values(got: np.ndarray, want: np.ndarray, tolerances: Tolerances) -> str | None:
    if np.array_equal(got, want):
        return None
    tolerance = tolerances.get(want.dtype.name)
    if want.dtype.kind == "f":
        allowed = tolerance.allowance(want) if tolerance else 0
        wrong = ~np.isclose(got.astype(float), want.astype(float), 0, allowed, equal_nan=True)
    else:
        wrong = got != want
    if not wrong.any():
        return None
    values = f"{got[wrong][:5].tolist()}, expected {want[wrong][:5].tolist()}"
    return f"{wrong.sum()} of {wrong.size}: {values}" + (f", {tolerance}" if tolerance else "")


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

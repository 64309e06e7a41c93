"""The one error that the exporter raises, and how it finds the user's line."""

from __future__ import annotations

import linecache
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

_LIBRARIES = tuple(
    f"{Path(file).parent}{Path('/')}" for file in (__file__, torch.__file__, traceback.__file__)
)


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line).strip()
        return f"{self.file}:{self.line}" + (f": {source}" if source else "")


class ExportError(RuntimeError):
    """The model cannot be exported faithfully.

    A lowering raises it with a reason alone; the operator and the location are then filled in.
    """

    def __init__(
        self, reason: str, operator: str | None = None, location: Location | None = None
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.operator = operator
        self.location = location

    def __str__(self) -> str:
        head = f"cannot export {self.operator}: " if self.operator else ""
        return head + self.reason + (f"\n  at {self.location}" if self.location else "")


def is_users(frame: FrameType) -> bool:
    """Whether it belongs to neither Python, PyTorch nor the exporter."""
    ours, pytorch, standard = _LIBRARIES
    file = frame.f_code.co_filename
    in_standard_library = file.startswith(standard) and "-packages" not in file
    return not (file.startswith((ours, pytorch, "<frozen")) or in_standard_library)


def _first_user_frame(frames: Iterable[tuple[FrameType, int]]) -> Location | None:
    found = (Location(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame))
    return next(found, None)


def current_location() -> Location | None:
    """The innermost line on the stack that belongs to neither PyTorch nor the exporter."""
    return _first_user_frame(traceback.walk_stack(sys._getframe()))


def location_of(error: BaseException) -> Location | None:
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return _first_user_frame(frames) or current_location()

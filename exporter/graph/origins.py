"""Where in the user's model each node comes from."""

from __future__ import annotations

import functools
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

from exporter.errors import Location, is_users
from exporter.torch_private import running_modules

_LONGEST_SOURCE = 200


class Origin(NamedTuple):
    #: As in `named_modules()`. Empty for the model itself.
    module: str = ""
    #: The file's name, the line's number and its text.
    source: str = ""


class Origins:
    def __init__(self) -> None:
        self._paths: dict[int, str] = {}
        self._roots: list[torch.nn.Module] = []  # holding them keeps their ids from being reused
        self._source = functools.cache(_source)
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        self._caller = id(next(filter(is_users, stack), None))

    def current(self) -> Origin:
        """The module and the line that are running."""
        modules = running_modules()
        if modules and id(modules[-1]) not in self._paths:
            self._roots.append(modules[-1])
            self._paths |= {id(module): path for path, module in modules[-1].named_modules()}
        paths = (self._paths[id(module)] for module in modules if id(module) in self._paths)
        return Origin(next(paths, ""), self._source(self._location()))

    def _location(self) -> Location | None:
        """The user's innermost line inside the model, or else that of PyTorch's own layer."""
        layer = None
        frame: FrameType | None = sys._getframe()
        while frame is not None and id(frame) != self._caller:
            if is_users(frame):
                return Location(frame.f_code.co_filename, frame.f_lineno)
            if layer is None and frame.f_code.co_name == "forward":
                layer = Location(frame.f_code.co_filename, frame.f_lineno)
            frame = frame.f_back
        return layer


def _source(location: Location | None) -> str:
    """Without the file's folder, since models are handed to other people."""
    if location is None:
        return ""
    after_file = str(location).removeprefix(location.file)
    return (Path(location.file).name + after_file)[:_LONGEST_SOURCE]

"""Notes the data files of this machine that a job reads, on which its cached results depend."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import Any

from .shared import settings

_MOST_FILES = 20_000
_read: set[str] = set()
_written: set[str] = set()


def watch_opened_files() -> None:
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_note)


def files_read() -> list[str]:
    """Those outside the job's own folders and the installed packages, which it did not write."""
    known = (*settings["not_checkout"], "/dev/", "/proc/", "/sys/")
    paths = (path for path in _read - _written if not path.startswith(known))
    return [path for path in paths if not os.path.isdir(path)]  # noqa: PTH112


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or len(_read) + len(_written) >= _MOST_FILES:
        return
    with suppress(Exception):  # it can be a descriptor, and a test may have replaced `os`
        path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100
        if not path.endswith(".pyc"):
            (_written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else _read).add(path)

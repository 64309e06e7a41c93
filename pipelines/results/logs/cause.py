"""One answer to "why did this job fail?"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "test",
    "build",
    "dependency",
    "lint",
    "crash",
    "memory",
    "timeout",
    "cancelled",
    "infrastructure",
    "error",
    "limit",
]


@dataclass(frozen=True, slots=True)
class Cause:
    #: Counted from 1, with the log split on LF only.
    line: int
    #: That line, without its timestamp and colours.
    text: str
    #: The failed test, as its runner names it.
    test: str | None = None
    #: A short excerpt of the log.
    context: str = ""
    #: The test's own error, or what the lines after `text` add to it.
    error: str | None = None
    #: "limit" says that more failed than the list holds; such a cause is also generic.
    kind: Kind = "error"
    #: Different failures print this same line, so seeing it in two logs proves nothing.
    generic: bool = False
    #: Which of the test's subtests failed, such as "(opset=13)", in the order of the log.
    subtests: tuple[str, ...] = ()

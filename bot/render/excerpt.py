"""Picks the few lines of an error that a reader needs."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.render.causes import plain_reason
from bot.text import plural
from bot.triage.noise import LIBRARY_ROOT
from bot.triage.report import Failure
from pipelines.progress import shortened
from pipelines.results.coverage.paths import WORKSPACE
from pipelines.results.model import COLLECTION_FAILURE

WIDTH = 240
_SHORT_ENOUGH = 100

#: A frame of a Python traceback with its statement: as Python, and pytest's short and long forms.
_FRAME = re.compile(
    r'^ *File "(?P<path>[^"\n]+)", line (?P<line>\d+).*\n {4,}(?P<statement>\S.*)'
    r"|^(?P<path2>[^\s:]+):(?P<line2>\d+): in \S+\n {4}(?P<statement2>.*)"
    r"|^> +(?P<statement3>\S.*)\n(?:(?:[ E].*)?\n){0,200}(?P<path3>[^\s:]+\.py):(?P<line3>\d+):",
    re.MULTILINE,
)
#: The C++ function that follows a file and a line, as in onnxruntime's errors.
_SIGNATURE = re.compile(r"(?<=\d) [\w:<>*&, ]*::[\w~<>]+\([^()]*\)(?: const)?(?: \[with .*?\])? ")
#: All but the last two names of an absolute path.
_FOLDERS = re.compile(r"(?<![\w/.…])(?<!:/)/(?!/)(?:[\w.+@~-]+/){2,}(?=[\w.+@~-]+/[\w.+@~-])")
_MODULE_OF_TYPE = re.compile(r"^(?:[a-z_]\w*\.){2,}(?=[A-Z]\w*: )")


def excerpt(failure: Failure, room: int) -> list[str]:
    """At most `room` lines: the error, then where the project met it, or else the lines near it."""
    reason = readable_reason(failure).splitlines()
    if own := [frame for frame in _frames(failure.details) if not frame.in_library]:
        return [*clipped(reason, room - 1), shortened(f"at {own[-1]}", WIDTH)]
    said = clipped(reason, room)
    return [*said, *clipped(rest_of(failure), room - len(said))]


def readable_reason(failure: Failure) -> str:
    """The reason, less the long names that push its point off the screen."""
    reason = _MODULE_OF_TYPE.sub("", plain_reason(failure))
    return "\n".join(map(_readable, reason.splitlines()))


def _readable(line: str) -> str:
    if not _SHORT_ENOUGH < len(line) < 20 * WIDTH or " == " in line:  # paths can be the very point
        return line
    return _FOLDERS.sub("…/", _SIGNATURE.sub(": ", line))


def rest_of(failure: Failure) -> list[str]:
    """The lines of the traceback or the log that do not repeat the error."""
    reason = f"{failure.reason}\n{plain_reason(failure)}\n{COLLECTION_FAILURE}"
    said = {line.strip() for line in reason.splitlines()}
    # pytest's rules between frames, and its underlining, would crowd out the frames.
    lines = (line for line in failure.details.splitlines() if line.strip("_^~ \t"))
    return [line for line in lines if line.removeprefix("E ").strip() not in said]


def outline(failure: Failure) -> list[str]:
    """`rest_of`, with each frame of a traceback by pytest on one line and no source around it."""
    frames = list(map(str, _frames(failure.details)))
    if not (frames and "\nE   " in failure.details):
        return rest_of(failure)
    return [*frames, *(line for line in rest_of(failure) if line.startswith("E "))]


def clipped(lines: Sequence[str], room: int, width: int = WIDTH) -> list[str]:
    """At most `room` short lines. What does not fit is left out of the middle."""
    lines = [line.rstrip() for line in lines if line.strip()]
    if len(lines) > room >= 3:
        head = room // 2
        tail = room - head - 1
        gap = f"… {plural(len(lines) - head - tail, 'line')} left out"
        lines = [*lines[:head], gap, *lines[-tail:]]
    return [shortened(line, width) for line in lines[: max(room, 0)]]


def broken_up(line: str) -> list[str]:
    """A long line as several, broken after its colons where possible.

    A block of code in a comment does not wrap, so the end of an error would be out of sight.
    """
    lines = [""]
    for clause in reversed(
        re.split("(?<=: )", line)
    ):  # from the end, to keep the cause in one piece
        if lines[0] and len(clause + lines[0]) > _SHORT_ENOUGH:
            lines.insert(0, "")
        lines[0] = clause + lines[0]
    wrap = textwrap.TextWrapper(_SHORT_ENOUGH, break_long_words=False, break_on_hyphens=False).wrap
    pieces = [piece for long in lines for piece in wrap(long)]
    return [*pieces[:1], *(f"  {piece}" for piece in pieces[1:])]


class _Frame(NamedTuple):
    path: str
    line: str
    statement: str
    in_library: bool

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.statement}"


def _frames(details: str) -> Iterator[_Frame]:
    for match in _FRAME.finditer(details):
        parts = {name.rstrip("23"): text for name, text in match.groupdict().items() if text}
        *library, path = LIBRARY_ROOT.split(parts["path"].replace("\\", "/"))
        if checkout := WORKSPACE.match(path):
            path = path[checkout.end() + 1 :]
        in_library = bool(library) or path.startswith("<")
        yield _Frame(path, parts["line"], parts.get("statement", "").strip(), in_library)

"""Text for a terminal: in colour and wrapped on a real one, and plain in a pipe or a CI log."""

from __future__ import annotations

import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeVar

from pipelines.progress import is_terminal, printable

#: What a report with one cause may take.
SCREEN_LINES = 40
#: Lines in a pipe are not wrapped, but count as if they were wrapped at this width.
_USUAL_WIDTH = 100

Role = Literal["", "pass", "fail", "incomplete", "heading", "name", "error", "quiet", "command"]
_STYLES: dict[Role, str] = {
    "pass": "bold green",
    "fail": "bold red",
    "incomplete": "bold yellow",
    "heading": "bold underline",
    "name": "bold",
    "error": "red",
    "quiet": "dim",
    "command": "cyan",
}
_QUOTED = re.compile("`[^`]+`")
#: Stands for a space at which no line may break. `printable` leaves none in any text.
_GLUE = "\0"
_Room = TypeVar("_Room")


class Row(NamedTuple):
    """One line, before it is wrapped."""

    text: str = ""
    role: Role = ""
    #: What goes before the text, such as "  - ". Wrapped lines get as many spaces.
    margin: str = ""


def plain(rows: Iterable[Row]) -> str:
    return printable("\n".join(f"{row.margin}{row.text}".rstrip() for row in rows))


def paragraphs(*blocks: Iterable[Row]) -> list[Row]:
    """The blocks that have any rows, with a blank row between them."""
    rows: list[Row] = []
    for block in filter(None, map(list, blocks)):
        rows += [Row(), *block] if rows else block
    return rows


def fullest(rooms: Sequence[_Room], rows_in: Callable[[_Room], list[Row]], lines: int) -> list[Row]:
    """The rows for the first of the rooms that fits so many lines, or else for the last."""
    for room in rooms:
        rows = rows_in(room)
        if _height(rows) <= lines:
            break
    return rows


def _width() -> int:
    return max(30, shutil.get_terminal_size().columns) if is_terminal(sys.stdout) else _USUAL_WIDTH


def _height(rows: Iterable[Row]) -> int:
    width = _width()
    return sum(-(-max(1, len(line)) // width) for row in rows for line in _wrapped(row, width))


def _wrapped(row: Row, width: int) -> list[str]:
    """Commands, quoted code and long words stay whole, so that they can be copied."""
    text = printable(row.text)
    if row.role == "command" or len(row.margin) + len(text) <= width:
        return [row.margin + text]
    hanging = "".join(char if char == "|" else " " for char in row.margin)
    wrapper = textwrap.TextWrapper(
        width, row.margin, hanging, break_long_words=False, break_on_hyphens=False
    )
    glued = _QUOTED.sub(lambda quoted: quoted[0].replace(" ", _GLUE), text)
    return [line.replace(_GLUE, " ") for line in wrapper.wrap(glued)]


def show_on_terminal(rows: Iterable[Row]) -> None:
    from rich.console import Console
    from rich.text import Text

    width, text = _width(), Text()
    for row in rows:
        for line in _wrapped(row, width):
            text.append(f"{line}\n", _STYLES.get(row.role))
    Console(soft_wrap=True).print(text, end="")

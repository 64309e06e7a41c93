"""Progress goes to stderr, so that stdout holds only the answer."""

from __future__ import annotations

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO

_HEARTBEAT_SECONDS = 30
#: A quicker step shows no bar, and so does not load the library that draws it.
_BAR_SECONDS = 0.4
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_WORKFLOW_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|#(?=#\[)", re.MULTILINE)


def without_controls(text: str) -> str:
    """The text less its escape sequences and control characters."""
    if not text.isascii():  # a name from JSON or a file system can hold what UTF-8 cannot
        text = text.encode(errors="replace").decode()
    return _CONTROL.sub("", text)


def printable(text: str) -> str:
    """Text that neither a terminal nor an Actions runner takes for a command."""
    return _WORKFLOW_COMMAND.sub(lambda match: match[0] + " ", without_controls(text))


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters. The cut is in the middle, since an error ends on its cause."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}…{text[len(text) - (limit - head - 1) :]}"


def printable_json(data: object) -> str:
    # A runner acts on "##[" anywhere in a line; the escape reads back as the same JSON.
    return json.dumps(data).replace("##[", "#\\u0023[")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def is_terminal(stream: TextIO) -> bool:
    """Whether a person watches the stream, so that it may have colours and bars."""
    return (
        stream.isatty() and os.environ.get("TERM") != "dumb" and "GITHUB_ACTIONS" not in os.environ
    )


class Amount(NamedTuple):
    done: int
    total: int
    unit: str

    def __str__(self) -> str:
        return f"{self.done:,} of {self.total:,} {self.unit}"


Gauge = Callable[[], Amount | None]


@contextmanager
def working(message: str, gauge: Gauge = lambda: None) -> Iterator[None]:
    """Say what is happening while it lasts: with a bar on a terminal, and elsewhere with notes.

    `gauge` is asked now and then, from another thread, how far the work has got.
    """
    done, watched = threading.Event(), is_terminal(sys.stderr)
    if not watched:
        note(f"{message} ...")
    show = _show_bar if watched else _show_notes
    thread = threading.Thread(target=show, args=(message, gauge, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _show_notes(message: str, gauge: Gauge, done: threading.Event) -> None:
    started = time.monotonic()
    while not done.wait(_HEARTBEAT_SECONDS):
        amount = f", {reached}" if (reached := gauge()) else ""
        note(f"{message}: {time.monotonic() - started:.0f} s so far{amount}")


def _show_bar(message: str, gauge: Gauge, done: threading.Event) -> None:
    if done.wait(_BAR_SECONDS):
        return
    from pipelines.bars import bar

    with bar(without_controls(message)) as update:
        while not done.wait(_BAR_SECONDS):
            if amount := gauge():
                update(amount.done, amount.total, str(amount))

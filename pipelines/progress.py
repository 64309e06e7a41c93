"""Progress goes to stderr, so that stdout holds only the answer."""

from __future__ import annotations

import json
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_HEARTBEAT_SECONDS = 30
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)
_WORKFLOW_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|#(?=#\[)", re.MULTILINE)


def printable(text: str) -> str:
    """Text that neither a terminal nor an Actions runner takes for a command."""
    if not text.isascii():  # a name from JSON or a file system can hold what UTF-8 cannot
        text = text.encode(errors="replace").decode()
    return _WORKFLOW_COMMAND.sub(lambda match: match[0] + " ", _CONTROL.sub("", text))


def printable_json(data: object) -> str:
    # A runner acts on "##[" anywhere in a line; the escape reads back as the same JSON.
    return json.dumps(data).replace("##[", "#\\u0023[")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def working(message: str) -> Iterator[None]:
    """Say what is happening, and keep saying so while it lasts."""
    started, done = time.monotonic(), threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            note(f"{message}: {time.monotonic() - started:.0f} s so far")

    note(f"{message} ...")
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()

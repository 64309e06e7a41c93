"""The hidden last line by which the bot knows its own text, and which can carry state.

Only the last line counts, and the bot always writes it, so quoted text cannot stand in for it.
"""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass
from typing import Any

from bot.text import BODY_LIMIT

_MARK = re.compile(r"<!-- onnx-sync-bot:(\S+)(?: v(\d{1,6}) ([\w+/=]+))? -->", re.ASCII)
_CUT = "\n\n… cut to fit GitHub's limit."


@dataclass(frozen=True)
class Mark:
    text: str
    #: None if there is none, or if it is damaged or of another version.
    state: Any


def _line(name: str, state: object, version: int) -> str:
    encoded = base64.b64encode(json.dumps(state, sort_keys=True, separators=(",", ":")).encode())
    payload = "" if state is None else f" v{version} {encoded.decode()}"
    return f"\n\n<!-- onnx-sync-bot:{name}{payload} -->"


def room_for_text(name: str, state: object = None, version: int = 1) -> int:
    return BODY_LIMIT - len(_line(name, state, version))


def with_mark(text: str, name: str, state: object = None, version: int = 1) -> str:
    """`name` has no spaces, and `state` is JSON data. Text that does not fit is cut."""
    line, text = _line(name, state, version), text.strip()
    if len(text) + len(line) > BODY_LIMIT:
        text = text[: max(0, BODY_LIMIT - len(line) - len(_CUT))] + _CUT
    return text + line


def read_mark(body: str, name: str, version: int = 1) -> Mark | None:
    text, _, last = body.replace("\r\n", "\n").rstrip().rpartition("\n")
    found = _MARK.fullmatch(last)
    if not found or found[1] != name:
        return None
    try:
        state = json.loads(base64.b64decode(found[3])) if found[2] == str(version) else None
    except (ValueError, RecursionError):
        state = None
    return Mark(text.strip(), state)

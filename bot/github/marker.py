"""The hidden last line by which the bot knows its own text, and which can carry state.

Only the last line counts, and the bot always writes it, so quoted text cannot stand in for it.
"""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from bot.text import BODY_LIMIT
from pipelines.errors import UserError
from pipelines.secrets import masked
from pipelines.stored import FORMAT_VERSION, decode

T = TypeVar("T")
_MARK = re.compile(r"<!-- onnx-sync-bot:(\S+)(?: v(\d{1,6}) ([\w+/=]+))? -->", re.ASCII)
_CUT = "\n\n… cut to fit GitHub's limit."


@dataclass(frozen=True)
class Mark:
    text: str
    #: Parsed JSON. None if there is none, or if it is damaged or of another version.
    state: Any

    def read(self, kind: type[T]) -> T | None:
        """The state, if it is a `kind`."""
        try:
            return decode(self.state, kind, "The state")
        except UserError:
            return None


def with_mark(text: str, name: str, state: object = None) -> str:
    """Text with the mark `name`, which has no spaces. Text that does not fit is cut."""
    stored = json.dumps(msgspec.to_builtins(state), sort_keys=True, separators=(",", ":"))
    encoded = base64.b64encode(stored.encode()).decode()
    payload = "" if state is None else f" v{FORMAT_VERSION} {encoded}"
    line, text = f"\n\n<!-- onnx-sync-bot:{name}{payload} -->", masked(text).strip()
    if len(text) + len(line) > BODY_LIMIT:
        text = text[: max(0, BODY_LIMIT - len(line) - len(_CUT))] + _CUT
    return text + line


def read_mark(body: str, name: str) -> Mark | None:
    text, _, last = body.replace("\r\n", "\n").rstrip().rpartition("\n")
    found = _MARK.fullmatch(last)
    if not found or found[1] != name:
        return None
    try:
        state = json.loads(base64.b64decode(found[3])) if found[2] == str(FORMAT_VERSION) else None
    except (ValueError, RecursionError):
        state = None
    return Mark(text.strip(), state)

"""The lines that a unified diff adds."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator

_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


def added_lines(diff: str) -> dict[str, set[int]]:
    """By path, from `git diff` with any amount of context."""
    added: dict[str, set[int]] = {}
    for path, number in _additions(diff):
        added.setdefault(path, set()).add(number)
    return added


def added_in_hunks(patch: str) -> set[int]:
    """From one file's hunks, as GitHub lists them for a pull request."""
    return {number for _, number in _additions(patch)}


def _additions(diff: str) -> Iterator[tuple[str, int]]:
    path, number, old, new = "", 0, 0, 0
    for line in diff.split("\n"):
        # Counting tells a hunk's lines from headers: added text can itself begin with "++ ".
        if old > 0 or new > 0:
            mark = line[:1]
            if mark == "+":
                yield path, number
            if mark not in ("-", "\\"):
                number, new = number + 1, new - 1
            if mark not in ("+", "\\"):
                old -= 1
        elif line.startswith("+++ "):
            path = _unquoted(line[4:].rstrip("\r").partition("\t")[0]).removeprefix("b/")
        elif hunk := _HUNK.match(line):
            old, number, new = int(hunk[1] or 1), int(hunk[2]), int(hunk[3] or 1)


def _unquoted(path: str) -> str:
    if not path.startswith('"'):
        return path
    escaped = codecs.decode(path[1:-1].encode(), "unicode_escape", "replace")
    return escaped.encode("latin-1", "replace").decode(errors="replace")

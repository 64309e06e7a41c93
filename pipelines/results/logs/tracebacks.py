"""Python's own error report."""

from __future__ import annotations

import re

from pipelines.results.logs.lines import Line

HEADING = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?::|$)")


def exception_of(heading: Line) -> Line | None:
    """The line that ends the traceback which starts at `heading`."""
    margin = max(0, heading.text.find("Traceback ("))
    prefix = heading.text[:margin]
    strays = 0
    for line in heading.following():
        # A logger may repeat its prefix on every line, or write it on the first alone.
        text = line.text[margin:] if line.text[:2] == prefix[:2] or not margin else line.text
        if not text or text[0] == " ":
            continue
        if _EXCEPTION.match(text):
            line.text = text
            return line
        strays += 1
        if strays > 5 or HEADING in text:
            break
    return None


def message_of(exception: Line) -> str:
    """`AssertionError:` alone says little, and numpy puts the message on the next line."""
    if exception.text.endswith(":"):
        return " ".join([exception.text, *(text.strip() for text in exception.after(2)[:1])])
    return exception.text

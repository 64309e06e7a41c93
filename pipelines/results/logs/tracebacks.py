"""Python's own error report."""

from __future__ import annotations

import re

from pipelines.results.logs.lines import Line

_EXCEPTION = re.compile(r"[A-Za-z_][\w.<>]*(?::|$)")
_NAMED = re.compile(r"[\w.]*(?:Error|Exception|Interrupt|Exit)(?::|$)|[\w.]+\.[A-Z]\w+: ")
_CHAINED = ("another exception occurred:", "of the following exception:")
_HARMLESS = re.compile(r"Exception ignored|Error in atexit|--- Logging error ---")
_DIGITS = str.maketrans("123456789", "0" * 9)


def exception_of(heading: Line) -> Line | None:
    """The line that ends the traceback which starts at, or just below, `heading`."""
    prefix = heading.text.rpartition("Traceback (")[0].replace("+ Exception Group ", "| ")
    margin, shape = len(prefix), prefix.translate(_DIGITS)
    strays = 0
    for line in (heading if margin else heading.past_indented()).following():
        text = line.text
        # A logger may repeat its prefix on every line, or write it on the first alone.
        if margin and text[:margin].translate(_DIGITS) == shape:
            text = text[margin:]
        # Another stream's lines can land in the middle; after those, the name must be telling.
        if (_NAMED if strays else _EXCEPTION).match(text):
            line.text = text
            return line
        strays += not text.startswith(" ")
        if strays > 50 or text.endswith("call last):"):
            break
    return None


def is_chained(heading: Line) -> bool:
    return any(text.endswith(_CHAINED) for text in heading.before(1))


def is_harmless(heading: Line) -> bool:
    """Python reports these and goes on, with its exit status unchanged."""
    return any(map(_HARMLESS.match, heading.before(1)))


def message_of(exception: Line) -> str:
    """`AssertionError:` alone says little, and numpy puts the message on the next line."""
    if exception.text.endswith(":"):
        return " ".join([exception.text, *(text.strip() for text in exception.after(1))])
    return exception.text

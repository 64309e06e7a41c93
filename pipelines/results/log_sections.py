"""The whole of what a log says about each failed test. An excerpt can hide what changed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipelines.results.logs import Cause
from pipelines.results.logs.lines import blocks, clean_block

_MAX_SECTION = 200_000
_MAX_TOTAL = 50_000_000

_MAY_BEGIN = re.compile(rb"_ |ERROR: |FAIL: |\[ RUN ")
#: A heading of pytest, unittest or googletest, or a line that ends the section under one.
_EDGE = re.compile(
    r"\n(?:_+ (?P<pytest>(?!_ )[^\n]{1,2000}) _+|(?P<unittest>(?:ERROR|FAIL): \w+ \([^\n]*)"
    r"|\[ RUN +\] (?P<googletest>[^\n]+)"
    r"|(?:-+ [A-Za-z][^\n]* -+|=+ [^\n]* =+|={20,}|!+ [^\n]*|Ran \d+ tests? in [^\n]*"
    r"|##\[[^\n]*|\[ +(?:FAILED|OK|SKIPPED) +\][^\n]*))(?=\n|$)"
)
_PHASE = re.compile(r"ERROR (?:at \w+ of|collecting) ")
_SUBTEST = re.compile(r" [(\[].*")
_GOOGLETEST_FAILURE = re.compile(r"^.*: Failure$", re.MULTILINE)


def sections_of(log: Path, causes: Sequence[Cause]) -> dict[str, list[str]]:
    """By test. One whose heading is not found, or is shared with another, is left out."""
    named = defaultdict(set)
    for cause in causes:
        if cause.test:
            node, bracket, parameters = cause.test.partition("[")
            title = ".".join(node.split("::")[1:]) or node
            named[title + bracket + parameters].add(cause.test)
            named[cause.text.strip()].add(cause.test)
    found, room = defaultdict(list), _MAX_TOTAL
    for title, text in _sections(log) if named else ():
        tests = named.get(title) or named.get(_SUBTEST.sub("", title), set())
        if len(tests) == 1 and text and (room := room - len(text)) > 0:
            found[next(iter(tests))].append(text)
    return found


def _sections(log: Path) -> Iterator[tuple[str, str]]:
    heading, text = None, ""
    for block in blocks(log):
        if heading is None and not _MAY_BEGIN.search(block):
            continue
        cleaned, position = "\n" + clean_block(block).removesuffix("\n"), 0
        for edge in _EDGE.finditer(cleaned):
            if heading:
                yield _section(heading, text + cleaned[position : edge.start()])
            heading, text, position = edge if edge.lastgroup else None, "", edge.end()
        if heading:
            text = (text + cleaned[position:])[-_MAX_SECTION:]
    if heading:
        yield _section(heading, text)


def _section(heading: re.Match[str], text: str) -> tuple[str, str]:
    if heading["googletest"]:  # what the test printed before it failed is no part of the failure
        failure = _GOOGLETEST_FAILURE.search(text)
        text = text[failure.start() :] if failure else ""
    title = heading["pytest"] or heading["unittest"] or heading["googletest"]
    return _PHASE.sub("", title.strip()), text[-_MAX_SECTION:].strip("\n-").rstrip()

"""Streaming readers of Cobertura, JaCoCo and Clover reports."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from pipelines.results.coverage.report import Report
from pipelines.results.coverage.totals import BRANCHES, HIT, MISS, Lines, branching

_MAX_DEPTH = 50
_CHUNK = 1 << 20
_CONDITIONS = re.compile(r"\((\d+) */ *(\d+)\)")


class _Xml:
    """What the XML formats share: one element, `FILE`, holds the lines of a source file."""

    FILE = ""

    def __init__(self) -> None:
        self._report = Report()
        self._open: list[str] = []
        self._name = ""
        self._lines: Lines = {}
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.EntityDeclHandler = self._refuse_entity

    def read(self, path: Path) -> Report:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                self._parser.Parse(chunk)
                self._report.check(len(self._lines))
                if file.tell() - self._parser.CurrentByteIndex > 2 * _CHUNK:
                    raise ValueError("it has a tag longer than 2 MiB")
            self._parser.Parse(b"", True)
        return self._report

    def _refuse_entity(self, *_: object) -> NoReturn:
        raise ValueError("it declares XML entities")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "line":
            self._line(attributes)
        else:
            self._element(tag, attributes)
        self._open.append(tag)
        if len(self._open) > _MAX_DEPTH:
            raise ValueError(f"its elements nest more than {_MAX_DEPTH} deep")

    def _end(self, tag: str) -> None:
        self._open.pop()
        if tag == self.FILE:
            self._lines = {number: state for number, state in self._lines.items() if number > 0}
            self._report.add(self._name, self._lines)
            self._lines = {}

    def _mark(self, number: str, state: int) -> None:
        self._lines[int(number)] = self._lines.get(int(number), MISS) | state

    def _line(self, attributes: dict[str, str]) -> None:
        raise NotImplementedError

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        raise NotImplementedError


class Cobertura(_Xml):
    FILE = "class"

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        #: Lines that so far only a method lists. The class's own entry says more, and replaces it.
        self._of_methods: set[int] = set()
        self._classes: Counter[tuple[str, str]] = Counter()

    def _line(self, attributes: dict[str, str]) -> None:
        number, state = int(attributes["number"]), HIT if float(attributes["hits"]) > 0 else MISS
        if "condition-coverage" in attributes:
            found = _CONDITIONS.search(attributes["condition-coverage"])
            if found and int(found[2]):
                state = branching(int(found[1]), int(found[2]))
        if self._open[-2:-1] == ["class"]:
            if number in self._of_methods:
                self._of_methods.remove(number)
                del self._lines[number]
        elif number in self._lines and number not in self._of_methods:
            return
        else:
            self._of_methods.add(number)
        self._lines[number] = self._lines.get(number, MISS) | state

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "class":
            self._name, self._lines, self._of_methods = attributes["filename"], {}, set()
            # A file can hold several classes, but one class twice is a file under each root.
            self._classes[key := (self._name, attributes.get("name", ""))] += 1
            if 1 < self._classes[key] <= len(self._report.roots):
                self._name += f" ({self._classes[key]})"
        elif tag == "source":
            self._parser.CharacterDataHandler = self._source_text

    def _source_text(self, text: str) -> None:
        if len(self._text) < 100:
            self._text.append(text[:4096])

    def _end(self, tag: str) -> None:
        super()._end(tag)
        if tag == "source":
            self._parser.CharacterDataHandler = None
            self._report.roots.append("".join(self._text).strip())
            self._text.clear()


class JaCoCo(_Xml):
    FILE = "sourcefile"
    _package = ""

    def _line(self, attributes: dict[str, str]) -> None:
        taken, missed = int(attributes.get("cb", 0)), int(attributes.get("mb", 0))
        ran = HIT if int(attributes.get("ci", 0)) else MISS
        self._mark(attributes["nr"], branching(taken, taken + missed) if taken + missed else ran)

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "package":
            self._package = attributes["name"]
        elif tag == "sourcefile":
            self._name = f"{self._package}/{attributes['name']}".lstrip("/")


class Clover(_Xml):
    FILE = "file"

    def _line(self, attributes: dict[str, str]) -> None:
        kind, number = attributes.get("type"), attributes["num"]
        if "testproject" in self._open or kind == "method":
            return
        if kind != "cond":
            self._mark(number, HIT if float(attributes["count"]) > 0 else MISS)
            return
        true, false = int(attributes["truecount"]), int(attributes["falsecount"])
        if "count" in attributes:  # Istanbul's: branches taken, and branches not taken
            self._lines[int(number)] = branching(true, true + false)
        else:  # Clover's own: how often the condition was true, and false
            self._lines[int(number)] = branching(bool(true) + bool(false), 2)

    def _mark(self, number: str, state: int) -> None:
        if not self._lines.get(int(number), MISS) & BRANCHES:  # a condition says more
            super()._mark(number, state)

    def _element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "file":
            self._name = attributes.get("path") or attributes["name"]

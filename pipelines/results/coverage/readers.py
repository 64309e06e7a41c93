"""Streaming readers of Cobertura XML and LCOV."""

from __future__ import annotations

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from pipelines.errors import UserError
from pipelines.results.coverage.totals import HIT, MISS, Lines, branching, merge

MAX_REPORT_BYTES = 1 << 30
MAX_LINES = 3_000_000
MAX_FILES = 200_000
_MAX_DEPTH = 50
_CHUNK = 1 << 20
_COBERTURA = re.compile(r"\s*(?:<[?!][^<]*)*<coverage\s(?![^>]*\b(?:clover|generated)=)")
_LCOV = re.compile(r"\s*(?:#.*\s*)*(?:TN|SF):")
_CONDITIONS = re.compile(r"\((\d+) */ *(\d+)\)")


@dataclass
class Report:
    #: By the path that the report gives.
    files: dict[str, Lines] = field(default_factory=dict)
    #: Folders that those paths may be relative to.
    roots: list[str] = field(default_factory=list)
    _size: int = 0

    def add(self, name: str, lines: Lines) -> None:
        known = self.files.setdefault(name, {})
        self._size -= len(known)
        merge(known, lines)
        self._size += len(known)
        self.check(0)

    def check(self, unadded: int) -> None:
        if self._size + unadded > MAX_LINES or len(self.files) + len(self.roots) > MAX_FILES:
            raise ValueError(f"it covers more than {MAX_LINES:,} lines or {MAX_FILES:,} files")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if wide else "utf-8-sig"


def _opening(path: Path) -> str:
    with path.open(encoding=_encoding(path), errors="replace") as file:
        return file.read(4096)


def is_coverage_report(path: Path) -> bool:
    """By content, since tools name their reports freely. An empty one counts by its name."""
    opening = _opening(path)
    if not opening.strip():
        return bool(re.search(r"(?i)(?:coverage|cobertura).*\.xml$|lcov", path.name))
    return bool(_COBERTURA.match(opening) or _LCOV.match(opening))


def read_report(path: Path) -> Report:
    try:
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise ValueError(f"it is larger than {MAX_REPORT_BYTES >> 30} GiB")
        report = _read_lcov(path) if _LCOV.match(_opening(path)) else _Cobertura().read(path)
        if not any(report.files.values()):
            raise ValueError("it covers no line")
    except KeyError as error:
        raise UserError(f"{path.name} cannot be read: an element lacks {error}") from error
    except (ValueError, LookupError, OSError, expat.ExpatError) as error:
        raise UserError(f"{path.name} cannot be read: {error!s:.200}") from error
    return report


class _Cobertura:
    def __init__(self) -> None:
        self._report = Report()
        self._open: list[str] = []
        self._name = ""
        self._lines: Lines = {}
        self._text: list[str] = []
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
        # A method repeats its class's lines, often without their branches.
        if tag == "line" and self._open[-2:-1] == ["class"]:
            state = HIT if float(attributes["hits"]) > 0 else MISS
            if "condition-coverage" in attributes:
                found = _CONDITIONS.search(attributes["condition-coverage"])
                if found and int(found[2]):
                    state = branching(int(found[1]), int(found[2]))
            if (number := int(attributes["number"])) > 0:
                self._lines[number] = self._lines.get(number, MISS) | state
        elif tag == "class":
            self._name, self._lines = attributes["filename"], {}
        elif tag == "source":
            self._parser.CharacterDataHandler = self._source_text
        self._open.append(tag)
        if len(self._open) > _MAX_DEPTH:
            raise ValueError(f"its elements nest more than {_MAX_DEPTH} deep")

    def _source_text(self, text: str) -> None:
        if len(self._text) < 100:
            self._text.append(text[:4096])

    def _end(self, tag: str) -> None:
        self._open.pop()
        if tag == "class":
            self._report.add(self._name, self._lines)
            self._lines = {}
        elif tag == "source":
            self._parser.CharacterDataHandler = None
            self._report.roots.append("".join(self._text).strip())
            self._text.clear()


def _records(path: Path) -> Iterator[str]:
    with path.open(encoding=_encoding(path), errors="replace") as file:
        rest = ""
        while chunk := file.read(_CHUNK):
            *records, rest = (rest + chunk).split("\n")
            if len(rest) > _CHUNK:
                raise ValueError("it has a line longer than 1 MiB")
            yield from records
        yield rest


def _read_lcov(path: Path) -> Report:
    report = Report()
    name: str | None = None
    lines: Lines = {}
    branches: dict[int, Counter[bool]] = defaultdict(Counter)
    for index, record in enumerate(_records(path), 1):
        key, _, value = record.strip().partition(":")
        try:
            if key == "DA":
                number, hits = value.split(",")[:2]
                lines[int(number)] = lines.get(int(number), MISS) | (HIT * (float(hits) > 0))
            elif key == "BRDA":
                # The branch's name, between these two, may hold commas.
                number, taken = value.partition(",")[0], value.rpartition(",")[2]
                branches[int(number)][taken.strip() != "-" and float(taken) > 0] += 1
        except ValueError as error:
            raise ValueError(f"line {index} is not an LCOV record") from error
        if key == "SF":
            if name is not None:
                break
            name = value.strip()
        elif key == "end_of_record" and name is not None:
            lines.update({at: branching(n[True], n.total()) for at, n in branches.items()})
            lines.pop(0, None)
            report.add(name, lines)
            name, lines = None, {}
            branches.clear()
        elif not index % 100_000:
            report.check(max(len(lines), len(branches)))
    if name is not None:
        raise ValueError(f"the record of {name} has no end, so the file was cut short")
    return report

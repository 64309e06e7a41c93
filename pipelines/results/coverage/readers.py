"""Tells a coverage report by its content, and reads it. LCOV is read here."""

from __future__ import annotations

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

from pipelines.errors import UserError
from pipelines.results.coverage.report import Report
from pipelines.results.coverage.totals import HIT, MISS, Lines, branching
from pipelines.results.coverage.xml_formats import Clover, Cobertura, JaCoCo

MAX_REPORT_BYTES = 1 << 30
_CHUNK = 1 << 20
_PROLOGUE = r"\s*(?:<[?!][^<]*)*"
_CLOVER = re.compile(rf"{_PROLOGUE}<coverage\s[^>]*\b(?:clover|generated)=")
_COBERTURA = re.compile(rf"{_PROLOGUE}<coverage[\s>]")
_JACOCO = re.compile(rf"{_PROLOGUE}<report\s[^>]*>\s*<(?:sessioninfo|group|package|counter)\s")
_LCOV = re.compile(r"\s*(?:#.*\s*)*(?:TN|SF):")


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
    return any(form.match(opening) for form in (_COBERTURA, _JACOCO, _LCOV))


def read_report(path: Path) -> Report:
    try:
        if path.stat().st_size > MAX_REPORT_BYTES:
            raise ValueError(f"it is larger than {MAX_REPORT_BYTES >> 30} GiB")
        report = _read(path)
        if not any(report.files.values()):
            raise ValueError("it covers no line")
    except KeyError as error:
        raise UserError(f"{path.name} cannot be read: an element lacks {error}") from error
    except (ValueError, LookupError, OSError, expat.ExpatError) as error:
        raise UserError(f"{path.name} cannot be read: {error!s:.200}") from error
    return report


def _read(path: Path) -> Report:
    opening = _opening(path)
    if _LCOV.match(opening):
        return _read_lcov(path)
    if _JACOCO.match(opening):
        return JaCoCo().read(path)
    return (Clover() if _CLOVER.match(opening) else Cobertura()).read(path)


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

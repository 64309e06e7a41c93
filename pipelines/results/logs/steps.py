"""A log's steps, and the choice among the signs that a failed one holds."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from pipelines.results.logs.cause import Cause
from pipelines.results.logs.errors import (
    ANNOTATION,
    CLEAR,
    CUSTOM,
    EXCEPTION,
    HINT,
    LAST_WORDS,
    LIKELY,
    WRAPPER,
    Sign,
)
from pipelines.results.logs.lines import Line, shorten
from pipelines.results.logs.rule import Rule

BEGINS = Rule(
    r"^(?:##\[group\]Run |Post job cleanup\.$|Cleaning up orphan processes|##\[section\]Starting: "
    r"|travis_time:start:|Running after_script)",
    r"##\[group\]Run |Post job cleanup|Cleaning up orphan|##\[section\]St|travis_time:start"
    r"|Running after_script",
)
FAILS = Rule(
    r"^(?:Process completed with exit code [^0]|(?:Bash|Cmd\.exe|PowerShell) exited with code"
    r"|The process '.*' failed with exit code|ERROR: Job failed|Exited with code)"
    r"|\" (?:failed and )?exited with [1-9]\d*(?: during .*)?\.$",
    r"##\[error\]|exited with [1-9]|ERROR|Exited with code|Process completed with",
)
PASSES = Rule(r"\" exited with 0\.$|^Done\. Your build exited with 0", r"exited with 0\.")
#: The totals of a test run; whatever its tests printed is then accounted for.
TOTALS = Rule(
    r"^Ran \d+ tests? in |^\[=+\] \d+ tests? from .* ran|^test result: |^\d+% tests passed"
    r"|^Tests: .*\d+ total|^\d+ examples?, \d+ failure|^\s+\d+ passing \(",
    r"Ran \d+ test| ran\. \(|test result: |% tests passed|\d total|\d examples?, |\d passing",
)
RULES = [BEGINS, FAILS, PASSES, TOTALS]

#: The most lines of one rule that a step keeps from its start, and from its end.
_KEPT = 50
_TAIL_LINES = 400
_NEAR = 60
_PASSED_TEST = re.compile(
    r"(?:^|\.\.\. )ok(?: \([\d.]+m?s\))?$|^PASSED\b|::.* PASSED\b|^\[ +OK \]|^\s*--- PASS|^OK(?: \(|$)"
    r"|^=* ?\d+ passed\b.* in \d"
)
_PLUMBING = re.compile(
    r"travis_(?:time|fold)|##\[|\++ |\$ |Done\. Your build|Your build has been|section_(?:end|start)"
    r"|\W*$|(?:real|user|sys)\s+\d"
)
_DIGITS = str.maketrans("", "", "0123456789")


def likeness(text: str) -> str:
    """What two runs of a job have in common on a line: times and counts differ."""
    return text.removeprefix("##[error]").translate(_DIGITS).strip()


@dataclass(slots=True)
class Finding:
    line: Line
    sign: Sign
    #: Printed during a test run that went on to its totals.
    in_tests: bool = False

    def cause(self) -> Cause:
        line, sign = self.line, self.sign
        text, error = line.text.strip(), None
        if text.endswith(":"):
            error = shorten(" ".join(" ".join(line.after(3)).split())) or None
        before = 8 if sign is EXCEPTION or sign.weight <= HINT else 3
        context = line.excerpt(before, 11 - before)
        return Cause(line.number, text, None, context, error, sign.kind, sign.generic)


@dataclass
class Step:
    index: int
    first_line: int
    #: Where it ended, with a long view back; only for a step that did or may have failed.
    end: Line | None = None
    #: None where the log does not say.
    failed: bool | None = None
    #: The line of the last totals of a test run.
    totals: int = 0
    unfinished_tests: bool = False
    _first: dict[int, list[Finding]] = field(default_factory=dict)
    _last: dict[int, deque[Finding]] = field(default_factory=dict)

    def add(self, line: Line, sign: Sign) -> None:
        first = self._first.setdefault(id(sign), [])
        if len(first) < _KEPT:
            first.append(Finding(line.kept(), sign))
        else:
            last = self._last.setdefault(id(sign), deque(maxlen=_KEPT))
            last.append(Finding(line.kept(), sign))

    def findings(self) -> Iterator[Finding]:
        for kept in (*self._first.values(), *self._last.values()):
            yield from kept

    def tests_ended(self, began: int | None, line: Line) -> None:
        """Without a known beginning, only what tests typically print is put down to them."""
        for finding in self.findings():
            if finding.line.number > (began or self.totals):
                typical = finding.sign.kind in ("error", "memory") and finding.sign.weight > WRAPPER
                finding.in_tests = began is not None or typical
        self.totals = line.number

    def candidates(self, classify: Callable[[Line], Sign | None]) -> list[Finding]:
        """What the scan found, and a closer look at the last lines."""
        found = {finding.line.number: finding for finding in self.findings()}
        spoken = False
        for line in islice(self.end.preceding(), _TAIL_LINES) if self.end else ():
            if line.number <= max(self.first_line, self.totals):
                break
            if _PASSED_TEST.search(line.text) and not self.failed:
                return [one for one in found.values() if _outlives_tests(one, line.number)]
            if line.number in found or _PLUMBING.match(line.text):
                continue
            if sign := classify(line):
                found[line.number] = Finding(line, sign)
            elif self.failed and not spoken:
                found[line.number] = Finding(line, LAST_WORDS)
            spoken = True
        return list(found.values())

    def ranked(self, findings: list[Finding], has_tests: bool) -> list[Finding]:
        """Most likely first. Beside failed tests, only what they do not account for."""
        if has_tests:
            findings = [one for one in findings if self._beyond_tests(one)]
        elif not self.failed:
            findings = [one for one in findings if not one.in_tests]
        stops = [one.line.number for one in findings if one.sign.weight == WRAPPER]
        end = self.end.number if self.end else 0

        def order(finding: Finding) -> tuple[float, int]:
            sign, number = finding.sign, finding.line.number
            weight: float = sign.weight
            if finding.in_tests:
                weight = WRAPPER - 0.5
            elif sign is LAST_WORDS:
                weight += 0.5
            elif sign is not CUSTOM and not any(0 <= at - number <= _NEAR for at in (*stops, end)):
                weight -= 1.5  # the step went on after it
            return -weight, number if sign.cascade or sign.weight == WRAPPER else -number

        ranked = sorted(findings, key=order)
        if not ranked:
            return []
        # Lesser lines are echoes of the best one, unless they stand on their own.
        floor = min(ranked[0].sign.weight, LIKELY if ranked[0].sign is ANNOTATION else CLEAR)
        rest = [one for one in ranked[1:] if one.sign.weight >= floor and not one.in_tests]
        return [ranked[0], *(rest if floor >= LIKELY else rest[:2])]

    def _beyond_tests(self, finding: Finding) -> bool:
        sign = finding.sign
        if finding.in_tests:
            return sign is CUSTOM
        return sign.weight >= CLEAR or sign.kind == "cancelled"


def _outlives_tests(finding: Finding, passed_at: int) -> bool:
    return finding.line.number > passed_at or finding.sign.kind != "error" or finding.sign is CUSTOM

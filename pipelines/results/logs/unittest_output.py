"""unittest and its kin: a heading names the test, and the traceback under it gives the error."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import islice, takewhile

from pipelines.results.logs import tracebacks
from pipelines.results.logs.failures import Failure, Failures, bounded_error
from pipelines.results.logs.lines import Line
from pipelines.results.logs.rule import BAD
from pipelines.results.logs.runners import NUMBERED, PYTHON_CASE, Runner, name_of

UNITTEST = Runner(
    r"^(?:\d+\) )?(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: "
    rf"(?:{PYTHON_CASE}(?:$| [(\[])|(?P<test2>\S.*))",
    f"{BAD}|UNEXPECTED S|{NUMBERED}",
)
TRIAL = Runner(r"^\[(?:FAIL|ERROR)\]$", rf"{BAD}|\[ERROR\][\r\n]")
#: stestr, zope.testrunner and SymPy's runner.
HEADED = Runner(
    r"^(?:\{\d+\} (?P<test>\S.*?) \[[\d.]*s?\] \.\.\. FAILED"
    rf"|(?:Error|Failure) in test {PYTHON_CASE.replace('test', 'test2')}"
    r"|_* (?P<test3>\S+\.py:test\w+)(?: _*)?)$",
    rf"{BAD}|(?:Error|Failure) in |\.py:test",
)
GREEN = Runner(r"^(?:Error|Failure) in (?P<test>\w+\.[\w.]+\.test\w*)", r"(?:Error|Failure) in ")
RULES = [UNITTEST, TRIAL, HEADED, GREEN]

_BAD_COUNT = re.compile(r"(?<!expected )(?:failures|errors)=(\d{1,9})")
_SUBTEST = re.compile(r"^[^(]*\([\w.<>]+\) ([(\[].*)")
_DOTTED = re.compile(r"\w+(?:\.\w+)+")


class UnittestOutput:
    def __init__(self, failures: Failures, add: Callable[[Failure], None]) -> None:
        self._failures, self._add = failures, add
        #: The tests of the report being read. Trial gives one to all that failed alike.
        self.open: list[Failure] = []
        self._traced = False
        self._named = 0

    def read(self, rule: Runner, line: Line) -> bool:
        """Whether the line does head a report."""
        if rule in (UNITTEST, TRIAL) and not _is_ruled_off(line):
            return False
        self.close()
        names = _names_below(line) if rule is TRIAL else [name_of(rule.groups(line.text))]
        self.open = [self._failures.mention(name, line, detail=1) for name in names]
        self._traced = False
        self._named += len(names)
        for failure in self.open:
            failure.around = self._failures.keep(line)
            if rule is UNITTEST and (subtest := _SUBTEST.search(line.text)):
                failure.subtest = subtest[1]
        if rule is GREEN and (exception := tracebacks.exception_of(line)):
            self.exception(exception, line)
        return True

    def exception(self, line: Line, heading: Line) -> bool:
        """Whether it is the open report's. Later ones are what the test printed."""
        if not self.open or (self._traced and not tracebacks.is_chained(heading)):
            return False
        for failure in self.open:
            failure.error = bounded_error(tracebacks.message_of(line))
            failure.around = self._failures.keep(line)
        self._traced = True
        return True

    def close(self) -> None:
        for failure in self.open:
            self._failures.forget_listed(".".join(failure.test.split(".")[-2:]))  # absltest's name
            self._add(failure)
        self.open = []

    def end(self, totals: Line | None = None) -> None:
        self.close()
        verdict = "".join(totals.after(1)) if totals else ""
        counted = sum(map(int, _BAD_COUNT.findall(verdict))) if verdict[:8] == "FAILED (" else 0
        if totals and counted > self._named:
            gap = f"counted {counted:,} failures and errors, and the log names {self._named:,}"
            self._failures.gap(totals.number, f"unittest {gap}.")
        self._named = 0


def _is_ruled_off(line: Line) -> bool:
    """unittest puts a rule above a report's heading and another below; a logger does not."""
    return any(text.endswith("=" * 70) for text in line.before(1)) or any(
        text == "-" * 70 for text in line.after(2)
    )


def _names_below(heading: Line) -> list[str]:
    texts = (line.text for line in islice(heading.following(), 1000))
    report = list(takewhile(lambda text: text not in ("=" * 79, "-" * 79), texts))
    return list(takewhile(_DOTTED.fullmatch, reversed(report)))[::-1]

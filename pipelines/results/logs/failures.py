"""The failed tests of one log, one entry for each."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from pipelines.results.logs.cause import Cause
from pipelines.results.logs.lines import Line, shorten

MAX_TESTS = 50_000
#: Later tests keep their name and error, and lose only the excerpt.
MAX_EXCERPTS = 2_000
_MAX_NAME = 400
_MAX_ERROR = 400


def bounded_name(name: str) -> str:
    """Two long names stay different when cut."""
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[: _MAX_NAME - 13]}…{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def bounded_error(error: str | None) -> str | None:
    return shorten(error.strip(), _MAX_ERROR) if error else None


@dataclass(slots=True)
class Failure:
    test: str
    number: int
    text: str
    step: int
    error: str | None = None
    #: Where the excerpt is taken from.
    around: Line | None = None
    #: A runner can name a test several times; the most detailed mention is shown.
    detail: int = 0
    #: The report is above that line.
    above: bool = False
    #: It broke in setup or teardown, which is often the wake of another failure.
    in_fixture: bool = False

    def cause(self) -> Cause:
        context = self.text
        if self.around:
            context = self.around.excerpt(10, 0) if self.above else self.around.excerpt()
        return Cause(self.number, self.text, self.test, context, self.error, "test")


class Failures:
    def __init__(self) -> None:
        self.by_name: dict[str, Failure] = {}
        #: Signs that more tests failed than are named.
        self.gaps: dict[str, Cause] = {}
        #: The step being read.
        self.step = 0
        self._excerpts = 0

    def keep(self, line: Line) -> Line | None:
        self._excerpts += 1
        return line.kept() if self._excerpts <= MAX_EXCERPTS else None

    def mention(self, test: str, line: Line, error: str | None = None, detail: int = 0) -> Failure:
        text = shorten(line.text.strip(), _MAX_NAME)
        return Failure(
            bounded_name(test), line.number, text, self.step, bounded_error(error), None, detail
        )

    def add(self, failure: Failure) -> None:
        known = self.by_name.get(failure.test)
        if known is None and len(self.by_name) >= MAX_TESTS:
            self.overflow(failure.number)
        elif known is None:
            self.by_name[failure.test] = failure
        else:
            best, other = (failure, known) if failure.detail > known.detail else (known, failure)
            if best.in_fixture != other.in_fixture and best.detail == other.detail:
                best, other = (other, best) if best.in_fixture else (best, other)
                errors = dict.fromkeys(filter(None, (best.error, other.error)))
                best.error = bounded_error("; then ".join(errors))
            best.error = best.error or other.error
            best.around = best.around or other.around
            best.step = failure.step
            self.by_name[failure.test] = best

    def overflow(self, number: int) -> None:
        self.gap(number, f"More than {MAX_TESTS:,} tests failed; the rest are not listed.")

    def gap(self, number: int, text: str) -> None:
        if text not in self.gaps and len(self.gaps) < 20:
            self.gaps[text] = Cause(number, text, kind="limit", generic=True)

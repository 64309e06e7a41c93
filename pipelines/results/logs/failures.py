"""The failed tests of one log, one entry for each."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pipelines.results.logs.cause import Cause
from pipelines.results.logs.lines import Line, shorten

MAX_TESTS = 50_000
#: Later tests keep their name and error, and lose only the excerpt.
MAX_EXCERPTS = 2_000
_MAX_OTHERS = 4
_MAX_NAME = 400
_MAX_ERROR = 400


def bounded_name(name: str) -> str:
    """Two long names stay different when cut."""
    if len(name) <= _MAX_NAME:
        return name
    return f"{name[: _MAX_NAME - 13]}…{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def bounded_error(error: str | None) -> str | None:
    """The error, cut in the middle if long. Three dots then say that it cannot be compared."""
    error = (error or "").strip()
    return shorten(error, _MAX_ERROR - 3) + "..." if len(error) > _MAX_ERROR else error or None


@dataclass(slots=True)
class Failure:
    test: str
    number: int
    text: str
    step: int
    run: int
    error: str | None = None
    #: Where the excerpt is taken from.
    around: Line | None = None
    #: A runner can name a test several times; the most detailed mention is shown.
    detail: int = 0
    #: The report is above that line.
    above: bool = False
    #: It broke in setup or teardown, which is often the wake of another failure.
    in_fixture: bool = False
    #: It passed when it was tried again.
    recovered: bool = False
    #: Its failures with other errors: in subtests, in teardown, or in another run.
    others: tuple[Failure, ...] = ()
    #: The subtest that this mention is about.
    subtest: str = ""

    def cause(self, subtests: Iterable[str] = ()) -> Cause:
        shown = (self, *self.others[:_MAX_OTHERS])
        errors = [one.error for one in shown if one.error]
        error = "; then ".join(errors)
        if len(self.others) > _MAX_OTHERS or any(text.endswith("...") for text in errors):
            error = error.removesuffix("...") + "..."
        context = "\n\n".join(one._excerpt() for one in shown)
        cause = Cause(self.number, self.text, self.test, context, error or None, "test")
        return replace(cause, subtests=tuple(subtests))

    def _excerpt(self) -> str:
        if self.around is None:
            return self.text
        return self.around.excerpt(10, 0) if self.above else self.around.excerpt()


def _merged(known: Failure, new: Failure) -> Failure:
    """One run names a failure in several degrees of detail. Any other mention is a new failure."""
    best, other = sorted((known, new), key=lambda one: (-one.detail, one.in_fixture))
    best.others, best.step, best.recovered = known.others, new.step, False
    separate = best.detail == other.detail or (known.run != new.run and other.detail)
    if not best.error or other.error in (None, best.error):
        best.error, best.around = best.error or other.error, best.around or other.around
    elif separate and other.error not in (one.error for one in best.others):
        best.others = (*best.others, other)[: _MAX_OTHERS + 1]
    return best


class Failures:
    def __init__(self) -> None:
        self.by_name: dict[str, Failure] = {}
        #: Each test's failed subtests, as an ordered set.
        self.subtests: dict[str, dict[str, None]] = {}
        #: Signs that more tests failed than are named.
        self.gaps: dict[str, Cause] = {}
        #: The step being read.
        self.step = 0
        #: Counts the runs of a test suite, such as one for each of tox's environments.
        self.run = 0
        self._excerpts = 0

    def keep(self, line: Line) -> Line | None:
        self._excerpts += 1
        return line.kept() if self._excerpts <= MAX_EXCERPTS else None

    def mention(self, test: str, line: Line, error: str | None = None, detail: int = 0) -> Failure:
        text = shorten(line.text.strip(), _MAX_NAME)
        name, error = bounded_name(test), bounded_error(error)
        return Failure(name, line.number, text, self.step, self.run, error, None, detail)

    def add(self, failure: Failure) -> None:
        known = self.by_name.get(failure.test)
        if known is None and len(self.by_name) >= MAX_TESTS:
            self.overflow(failure.number)
        else:
            self.by_name[failure.test] = _merged(known, failure) if known else failure
            if failure.subtest:
                self.subtests.setdefault(failure.test, {})[bounded_name(failure.subtest)] = None

    def forget_listed(self, test: str) -> None:
        """A report is about to give this test a longer name."""
        if test in self.by_name and not self.by_name[test].detail:
            del self.by_name[test]

    def recover(self, test: str) -> None:
        if failure := self.by_name.get(test):
            failure.recovered = True

    def overflow(self, number: int) -> None:
        self.gap(number, f"More than {MAX_TESTS:,} tests failed; the rest are not listed.")

    def gap(self, number: int, text: str) -> None:
        if text not in self.gaps and len(self.gaps) < 20:
            self.gaps[text] = Cause(number, text, kind="limit", generic=True)

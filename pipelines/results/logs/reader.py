"""One pass over a log, sorting the lines that matter into steps and failed tests."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from pipelines.results.logs import errors, pytest_output, runners, steps, tracebacks
from pipelines.results.logs.errors import Sign
from pipelines.results.logs.failures import Failure, Failures, bounded_error
from pipelines.results.logs.lines import Line, Scanner
from pipelines.results.logs.pytest_output import PytestOutput
from pipelines.results.logs.rule import Rule, RuleSet
from pipelines.results.logs.runners import Runner
from pipelines.results.logs.steps import Step

MAX_FAILED_STEPS = 20
_ANNOTATED = "##[error]"
_ECHOED = b"\x1b[36;1m"
_UNITTEST_COUNT = re.compile(r"(?<!expected )(?:failures|errors)=(\d{1,9})")


@cache
def _rules() -> RuleSet[Rule]:
    tests = [*pytest_output.RULES, runners.UNITTEST, *runners.RUNNERS]
    return RuleSet([*steps.RULES, *tests, *errors.SIGNS])


def sign_of(line: Line) -> Sign | None:
    if line.buffer.find(_ECHOED, line.start, line.start + 40) >= 0:
        return None
    return next((rule for rule in _rules().matching(line.text) if isinstance(rule, Sign)), None)


class Reader:
    def __init__(self, path: Path) -> None:
        self.failures = Failures()
        #: The steps that failed, in order.
        self.failed: list[Step] = []
        #: Where the log marks no step as failed: the last one, and earlier ones with clear signs.
        self.doubtful: list[Step] = []
        self._pytest = PytestOutput(self.failures)
        self._step = Step(0, 0)
        self._tests_began: int | None = None
        self._annotation: Line | None = None
        #: The unittest report being read, and how many this run has had.
        self._report: Failure | None = None
        self._reports = 0
        scanner = Scanner(path, _rules().cues)
        for line in scanner:
            self._read(line)
        self._finish(scanner.end, None)

    def _read(self, line: Line) -> None:
        annotated = line.text.startswith(_ANNOTATED)
        if annotated:
            line.text = line.text[len(_ANNOTATED) :]
        elif line.buffer.find(_ECHOED, line.start, line.start + 40) >= 0 and _is_script(line):
            return
        for rule in _rules().matching(line.text):
            if isinstance(rule, Sign):
                weak = annotated and rule.weight < errors.LIKELY and rule.weight != errors.WRAPPER
                self._sign(errors.ANNOTATION if weak else rule, line)
            elif isinstance(rule, Runner):
                if not self._test(rule, line):
                    continue
            else:
                self._structure(rule, line)
            break
        else:
            if annotated:
                self._sign(errors.ANNOTATION, line)
        if annotated and self._step.first_line < line.number:
            self._annotation = line

    def _structure(self, rule: Rule, line: Line) -> None:
        if rule is steps.BEGINS:
            self._finish(line, None)
        elif rule is steps.FAILS or rule is steps.PASSES:
            self._finish(line, rule is steps.FAILS)
        elif rule is steps.TOTALS:
            if not self._pytest.reporting:
                self._totals(line)
        else:
            self._pytest.read(rule, line)
            if rule is pytest_output.BEGIN and not self._pytest.reporting:
                self._tests_began = line.number
            elif rule is pytest_output.END and not self._pytest.reporting:
                self._step.tests_ended(self._tests_began, line)
                self._tests_began = None

    def _totals(self, line: Line) -> None:
        verdict = next((text for text in line.after(3) if text.startswith("FAILED (")), "")
        counted = sum(map(int, _UNITTEST_COUNT.findall(verdict)))
        if counted > self._reports:
            self.failures.gap(
                line.number,
                f"unittest counted {counted:,} failures and errors, "
                f"and the log names {self._reports:,}.",
            )
        self._report, self._reports = None, 0
        self._step.tests_ended(None, line)

    def _test(self, runner: Runner, line: Line) -> bool:
        if self._pytest.reporting:
            return False
        if runner is runners.UNITTEST and not runners.is_ruled_off(line):
            return False
        groups = runner.groups(line.text)
        shown = runners.confirm(runner, line, groups)
        if shown is None:
            return False
        name = runners.name_of(groups)
        failure = self.failures.mention(name, line, groups.get("error"), runner.detail)
        failure.around = self.failures.keep(shown)
        self.failures.add(failure)
        if runner is runners.UNITTEST:
            self._report = failure
            self._reports += 1
        return True

    def _sign(self, sign: Sign, line: Line) -> None:
        if sign is errors.EXCEPTION:
            exception = tracebacks.exception_of(line)
            if exception is None:
                return
            line, message = exception, tracebacks.message_of(exception)
            self._pytest.exception(line, message)
            if self._report:
                self._report.error = bounded_error(message)
                self._report.around = self.failures.keep(line)
                return
            specific = sign_of(line)
            if specific and (specific.kind != "error" or specific.weight == errors.WRAPPER):
                sign = specific
        if sign.weight != errors.NOISE and (
            sign.cue or sign is errors.ANNOTATION or sign.weight >= errors.CLEAR
        ):
            self._step.add(line, sign)

    def _finish(self, line: Line, failed: bool | None) -> None:
        step = self._step
        step.unfinished_tests = self._pytest.running
        self._pytest.close()
        if failed is None and self._annotation:
            # An action fails with an annotation alone.
            failed = True
        step.failed = failed
        if failed and len(self.failed) >= MAX_FAILED_STEPS:
            self.failures.gap(line.number, f"Only {MAX_FAILED_STEPS} failed steps are explained.")
        elif failed:
            step.end = line.kept(before=1 << 16)
            self.failed.append(step)
        elif failed is None and not line.text:
            step.end = line
            self.doubtful.append(step)
        self.failures.step += 1
        self._step = Step(self.failures.step, line.number)
        self._tests_began, self._annotation, self._report, self._reports = None, None, None, 0


def _is_script(line: Line) -> bool:
    """Actions echoes a step's script first, each whole line in one colour."""
    raw = line.buffer[line.start : line.end]
    return raw.endswith(b"\x1b[0m") and raw.count(b"\x1b") == 2

"""Accounts for a job that has ended: its test runs, its reports, and each command that failed.

A failed test does not fail its command (see hooks/runs.py). So a failed command is unexplained,
with two exceptions: a test runner that was stopped at a new failure, and a GoogleTest program,
which no hook can enter.
"""

from __future__ import annotations

import filecmp
import json
import re
import shutil
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pipelines.jobs.sandbox import Sandbox
from pipelines.jobs.script import Ending, FailedCommand
from pipelines.jobs.traces import has_rewritten_tests, is_googletest, stopped_inside, troubled_exit
from pipelines.results.completion import RUN_EVERY_TEST, signal_of
from pipelines.results.junit import UnreadableReport, read_junit
from pipelines.results.model import Gap, JobResult
from pipelines.results.record import JobRecord, RunnerRecord

_NOT_FOUND = 127
_REACH_THE_HOOKS = (
    "Start the tests with the job's own Python, and keep its PYTHONPATH: no container, "
    "`env -i` or `python -I`."
)
_FOLLOWED_RUNNERS = (
    "The bot can carry on after failed tests of pytest, unittest, lit, `ctest` called by that "
    "name, and a GoogleTest program that is a command of its own in `run`, with --gtest_output. "
    "Run them in one of these ways, or mend them."
)


@dataclass
class _Run:
    """As `hooks.runs.Run` saved it."""

    runner: str
    parent: int
    place: str
    report: Path
    failed: int = 0
    is_retry: bool = False
    status: int = 0
    finished: bool = False
    stops: bool = False
    chosen: list[str] = field(default_factory=list)


@dataclass
class _OtherReport:
    """One that no watched run wrote."""

    path: Path
    tests: JobResult
    is_googletest: bool


def account_for(
    record: JobRecord, ending: Ending, sandbox: Sandbox, folder: Path, *, pin_in_tree: bool
) -> None:
    """Fill in the record's status and runs, and its problem or shortfall if it has one."""
    runs = _read_runs(sandbox.hooks / "runs")
    unclaimed = sorted(path for path in folder.rglob("*.xml") if path.is_file())
    record.runs = [_keep_report(run, folder, unclaimed) for run in runs if run.report.exists()]
    others = _other_reports(unclaimed, runs, sandbox)
    record.runs += [
        RunnerRecord("GoogleTest", other.path.relative_to(folder).as_posix(), 1)
        for other in others
        if other.is_googletest and other.tests.faults
    ]
    record.failed_commands = list(dict.fromkeys(command.text for command in ending.failed))
    if ending.status is None:
        return
    statuses = [ending.status, *(command.status for command in ending.failed)]
    statuses += [run.status for run in runs if run.failed and not _was_retried(run, runs)]
    record.exit_status = next(filter(None, statuses), 0)
    problem = _crash(ending) or sandbox.problem() or _unfinished(runs)
    if problem := problem or _unwatched(sandbox, folder, runs, others, pin_in_tree):
        record.problem, record.remedy = problem.what, problem.remedy
    elif shortfall := (
        _held_back(sandbox)
        or _shortfall(record.command or "", ending, runs, others)
        or troubled_exit(ending, folder / "job.log")
        or _stopped_within_a_test(runs)
    ):
        record.shortfall, record.remedy = shortfall.what, shortfall.remedy


def _read_runs(folder: Path) -> list[_Run]:
    runs = []
    for path in sorted(folder.glob("*.json")):
        runs.append(_Run(**json.loads(path.read_text()), report=path.with_suffix(".xml")))
    return runs


def _was_retried(run: _Run, runs: list[_Run]) -> bool:
    return not run.is_retry and any(other.is_retry for other in runs)


def _keep_report(run: _Run, folder: Path, unclaimed: list[Path]) -> RunnerRecord:
    """Find the run's report among the results, or else put it there."""
    kept = next((path for path in unclaimed if filecmp.cmp(path, run.report, shallow=False)), None)
    if kept:
        unclaimed.remove(kept)
    else:
        kept = Path(shutil.copyfile(run.report, folder / f"{run.runner}-{run.report.name}"))
    report = kept.relative_to(folder).as_posix()
    return RunnerRecord(run.runner, report, run.status, run.place, run.is_retry)


def _other_reports(paths: list[Path], runs: list[_Run], sandbox: Sandbox) -> list[_OtherReport]:
    # What a test's own pytest reports is explained where that test failed.
    nested = set(sandbox.reported("nested")) if any(run.failed for run in runs) else set()
    others = []
    for path in (path for path in paths if str(path) not in nested):
        if tests := _tests_in(path):
            with path.open("rb") as file:
                others.append(_OtherReport(path, tests, b'name="AllTests"' in file.read(1000)))
    return _less_duplicates(others, runs)


def _less_duplicates(others: list[_OtherReport], runs: list[_Run]) -> list[_OtherReport]:
    """Set aside a second report of a watched run, such as xmlrunner or a merging step writes."""
    reports = [_tests_in(run.report) for run in runs] if others else []
    watched = {outcome for tests in reports if tests for outcome in _outcomes(tests)}
    kept = []
    for other in others:
        if watched and not other.is_googletest and watched.issuperset(_outcomes(other.tests)):
            other.path.rename(f"{other.path}.duplicate")
        else:
            kept.append(other)
    return kept


def _outcomes(tests: JobResult) -> set[tuple[str, bool]]:
    """Each test's name, without its class or subtest, and whether it failed."""
    return {
        (test.partition("::")[2].partition(" (")[0], test in tests.faults)
        for test in (*tests.passed, *tests.faults)
    }


def _tests_in(report: Path) -> JobResult | None:
    try:
        return read_junit(report)
    except UnreadableReport:
        return None  # whoever reads the results says so


def _crash(ending: Ending) -> Gap | None:
    for status in (ending.status or 0, *(command.status for command in ending.failed)):
        if killer := signal_of(status):
            return Gap(f"it crashed ({killer})", remedy="See where job.log ends.")
        if status == _NOT_FOUND:
            return Gap("a command in it was not found", remedy="Install it in the job's setup.")
    return None


def _unfinished(runs: list[_Run]) -> Gap | None:
    for run in runs:
        if not run.finished:
            return Gap(f"{run.runner} stopped before it had run every test", remedy=RUN_EVERY_TEST)
    return None


def _unwatched(
    sandbox: Sandbox, folder: Path, runs: list[_Run], others: list[_OtherReport], pin_in_tree: bool
) -> Gap | None:
    """Tests that ran where no hook could see that they finished, or which ONNX they had."""
    from pipelines.results.tallies import read_steps

    logged = [session for step in read_steps(folder / "job.log") for session in step.sessions]
    watched = {"pytest", "unittest", *(run.runner for run in runs)}
    for session in logged:
        if session.runner not in watched and not session.finished:
            what = f"{session.runner} stopped before it had run every test"
            return Gap(what, remedy=RUN_EVERY_TEST)
    if sandbox.overlay is None:
        return None
    seen = Counter(sandbox.reported("summaries")) | Counter(run.runner for run in runs)
    seen["pytest"] += len(sandbox.reported("nested"))
    by_log = Counter(session.runner for session in logged if session.counted)
    unseen = any(by_log[runner] > seen[runner] for runner in ("pytest", "unittest"))
    started = (sandbox.hooks / "selection.json").stat().st_mtime
    unseen = unseen or has_rewritten_tests(sandbox.worktree, started)
    no_python = not pin_in_tree and not (sandbox.hooks / "reached").exists()
    if unseen or (no_python and not all(other.is_googletest for other in others)):
        what = f"it ran tests where the pinned {sandbox.overlay.module} could not be put in place"
        return Gap(what, remedy=_REACH_THE_HOOKS)
    return None


def _held_back(sandbox: Sandbox) -> Gap | None:
    for command in sandbox.reported("held"):
        what = f"was stopped at `{command[:100]}`, since nothing is published after a failure"
        return Gap(what, remedy="Move that step out of the job, or mend the failure.")
    return None


def _stopped_within_a_test(runs: list[_Run]) -> Gap | None:
    for run in runs:
        report = run.failed and run.runner in ("ctest", "lit") and _tests_in(run.report)
        if test := report and stopped_inside(report):
            what = f"has a test, {test}, whose own test runner stopped early or failed a gate"
            return Gap(what, remedy=RUN_EVERY_TEST)
    return None


def _shortfall(
    script: str, ending: Ending, runs: list[_Run], others: list[_OtherReport]
) -> Gap | None:
    stopped = [run for run in runs if run.stops]
    if any(run.chosen for run in stopped):
        return None  # all the tests that were asked for have run
    googletests = [c for c in ending.failed if is_googletest(c) and not _reads_status(script)]
    unexplained = [command for command in ending.failed if command not in googletests]
    if stopped:
        last = unexplained.pop() if unexplained else None
        if not (last and last.is_last and [run.parent for run in stopped] == [last.shell]):
            remedy = "Mend that failure, and the rest will run."
            return Gap("was stopped at a new failure, before any later commands", remedy=remedy)
    if unexplained:
        return _unexplained(unexplained[0])
    return _unmatched_report(googletests, others) or _early_exit(ending)


def _reads_status(script: str) -> bool:
    return bool(re.search(r"\$\{?\?|PIPESTATUS", script))


def _unexplained(command: FailedCommand) -> Gap:
    # Of a pipeline, bash names only the last command.
    is_whole = command.text and "|" not in command.statement
    shown = " ".join((command.text if is_whole else command.statement).split())[:100]
    what = f"has a command, `{shown}`, that exited with status {command.status}"
    rest = ", so what follows it never ran" if command.cuts_statement else ""
    remedy = f"See job.log, and mend it. If it may fail, add `|| true`. {_FOLLOWED_RUNNERS}"
    return Gap(f"{what} for a cause other than failed tests that the bot saw{rest}", remedy=remedy)


def _unmatched_report(googletests: list[FailedCommand], others: list[_OtherReport]) -> Gap | None:
    red = [other for other in others if other.tests.faults]
    reports = [other for other in red if other.is_googletest]
    if len(googletests) > len(reports):
        what = "has a GoogleTest program that failed, and left no report of its own"
        return Gap(what, remedy="Give each one --gtest_output=xml:$BOT_RESULTS/")
    unmatched = reports[len(googletests) :]
    unmatched += [other for other in red if not other.is_googletest]
    for other in unmatched:
        what = f"has failed tests in {other.path.name}, which may have kept others from running"
        return Gap(what, remedy=_FOLLOWED_RUNNERS)
    return None


def _early_exit(ending: Ending) -> Gap | None:
    """For a script whose failed commands are all explained."""
    last = ending.failed[-1] if ending.failed else None
    if last and not (last.is_last or ending.ran_every_statement):
        remedy = "Remove its `set -e` or `exit`, or run these tests through ctest."
        return Gap("ended after failed tests, so the rest of it never ran", remedy=remedy)
    if ending.status and not (last and last.status == ending.status):
        what = f"exited with status {ending.status}, which no failed test explains"
        return Gap(what, remedy="See where job.log ends, and mend the cause.")
    return None

"""The wording that all forms of the triage report share."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple

from bot.render.todo import open_problems
from bot.text import plural
from bot.triage.report import (
    Counts,
    Failure,
    Repair,
    Report,
    Side,
    Suspect,
)

COLUMNS = ("Total", "Passed", "Skipped", "Failed", "Errors")

_ANSWERS = {"pass": "Safe to merge", "fail": "Do not merge", "incomplete": "Not ready to merge"}


def short(commit: str) -> str:
    return commit[:7] if re.fullmatch("[0-9a-f]{40,64}", commit) else commit[:40]


def answer(report: Report) -> str:
    if report.waits_for_stack:
        return "Fix the stack below first"
    if report.verdict == "pass" and report.bundled_only:
        return "Review before merging"
    return _ANSWERS[report.verdict]


def headline(report: Report) -> str:
    """Plain text that answers "can I merge?"."""
    return f"{answer(report)}: {findings(report)}"


def findings(report: Report) -> str:
    """The counts behind the answer, as a sentence."""
    said = [phrase for amount, phrase in _counts(report) if amount]
    if report.verdict == "pass":
        passed = report.head.tests.passed
        green = plural(passed, "test") if passed else plural(len(report.head.jobs), "job")
        said.insert(0, "no new failures" if said else f"{green} passed")
    if report.fixed and said:
        said.append(f"{len(report.fixed):,} fixed")
    general = next((p.what for p in open_problems(report) if not (p.job or p.optional)), "")
    text = ", ".join(said) or general[:1].lower() + general[1:200].rstrip(".") or "no results"
    if report.repairs:
        text += f", after {plural(len(report.repairs), 'repair')}"
    undecided = any(f.blocks and f.category == "unknown" for f in report.failures)
    if report.verdict == "incomplete" and report.head.jobs and not undecided:
        text += "; no new failure seen"
    if report.bundled_only and not report.head.files:
        text += ". No job is configured, so the project's own tests did not run"
    elif report.bundled_only:
        text += ". Only the bundled op matrix ran; the project's own tests did not"
    return text + "."


def _counts(report: Report) -> list[tuple[int, str]]:
    tests = defaultdict(set)
    for failure in report.failures:
        tests[_heading_of(failure)].add(failure.test or failure.cause)
    count = Counter({heading: len(names) for heading, names in tests.items()})
    required = [problem for problem in open_problems(report) if not problem.optional]
    pending = {problem.job for problem in required if problem.pending}
    unfinished = {problem.job for problem in required if problem.job} - pending
    commit = report.base.commit if report.base else None
    base = f"merge base {short(commit)}" if commit else "the base"
    return [
        (count["new"], plural(count["new"], "new failure")),
        (count["inherited"], f"{count['inherited']:,} inherited from lower in the stack"),
        (count["unknown"], f"{plural(count['unknown'], 'failure')} that could not be judged"),
        (count["infrastructure"], plural(count["infrastructure"], "infrastructure failure")),
        (len(unfinished), f"{plural(len(unfinished), 'job')} incomplete"),
        (len(pending), f"{plural(len(pending), 'job')} pending"),
        (count["broken-at-base"], f"{count['broken-at-base']:,} already broken at {base}"),
        (count["fixed-upstream"], f"{count['fixed-upstream']:,} fixed since the base"),
        (count["flaky"], f"{count['flaky']:,} flaky"),
        (count["optional"], f"{count['optional']:,} failing in optional jobs"),
    ]


def _heading_of(failure: Failure) -> str:
    if failure.optional:
        return "optional"
    if failure.inherited_from:
        return "inherited"
    return "resolved" if failure.resolved else failure.category


def name_of(failure: Failure) -> str:
    return failure.test.removeprefix("::") or ", ".join(failure.jobs[:3]) or "(unnamed)"


def suspect_role(suspect: Suspect) -> str:
    return "Caused by (confirmed)" if suspect.confirmed else "Suspected"


def mended(repair: Repair) -> str:
    """What the tests say of a repair."""
    if repair.fixes:
        return f"It mends {plural(len(repair.fixes), 'test')}."
    return "It is untested: no test reaches this edit."


def compared(report: Report) -> str:
    head, base = _describe(report.head), _describe(report.base) if report.base else ""
    if base:
        return f"Compared {head or 'the head'} with base {base}."
    return f"Results of {head}." if head else ""


def _describe(side: Side) -> str:
    commit = short(side.commit) if side.commit else ""
    pin = f"pin {short(side.pin)}" if side.pin else ""
    return f"{commit} ({pin})" if commit and pin else commit or pin


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes}m {rest}s"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def _with_change(now: float, before: float | None, show: Callable[[float], str]) -> str:
    if before is None or round(now) == round(before):
        return show(now)
    return f"{show(now)} ({'+' if now > before else '-'}{show(abs(round(now) - round(before)))})"


def count_rows(report: Report) -> Iterator[list[str]]:
    """Tests and runs under `COLUMNS`, each with its change from the base."""
    base = report.base if report.base and report.base.files else None
    rows: list[tuple[str, Counts, Counts | None]] = [
        ("Tests", report.head.tests, base.tests if base else None),
        ("Runs", report.head.runs, base.runs if base else None),
    ]
    for title, now, before in rows:
        old = astuple(before) if before else (None,) * len(COLUMNS)
        pairs = zip(astuple(now), old, strict=True)
        yield [title, *(_with_change(new, was, "{:,}".format) for new, was in pairs)]


def volume(report: Report) -> str:
    head, base = report.head, report.base if report.base and report.base.files else None
    files = _with_change(head.files, base.files if base else None, "{:,}".format)
    suites = _with_change(head.suites, base.suites if base else None, "{:,}".format)
    time = _with_change(head.seconds, base.seconds if base else None, duration)
    return (
        f"{files} file{'s' * (head.files != 1)}, {suites} suite{'s' * (head.suites != 1)}, {time}"
    )


def test_counts(report: Report) -> str:
    """The table of results in one sentence."""
    tests = report.head.tests
    counts = {
        "passed": tests.passed,
        "failed": tests.failed + tests.errors,
        "skipped": tests.skipped,
    }
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
    changes = ", ".join(title for title, _ in test_lists(report))
    return f"Tests: {outcomes or 'none'}" + (f"; {changes}." if changes else ".")


def test_lists(report: Report) -> list[tuple[str, list[str]]]:
    lists = (
        ("fixed", report.fixed),
        ("added", report.added),
        ("removed", report.removed),
        ("newly skipped", report.newly_skipped),
    )
    return [(f"{len(tests):,} {title}", tests) for title, tests in lists if tests]

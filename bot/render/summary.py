"""The wording and the order that all forms of the triage report share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass

from bot.text import plural
from bot.triage.report import (
    MAX_SUSPECTS,
    Category,
    Counts,
    Failure,
    Problem,
    Report,
    Side,
    Suspect,
)

COLUMNS = ("Total", "Passed", "Skipped", "Failed", "Errors")

_WIDTH = 300
_ANSWERS = {"pass": "Safe to merge", "fail": "Do not merge", "incomplete": "Not ready to merge"}
_TITLES: dict[Category, str] = {
    "new": "New failures",
    "unknown": "Failures that could not be judged",
    "infrastructure": "Infrastructure failures",
    "broken-at-base": "Already broken at the base",
    "fixed-upstream": "Broken at the base, and fixed since",
    "flaky": "Flaky",
}


@dataclass
class Cause:
    """Failures that are shown as one."""

    failures: list[Failure]

    @property
    def first(self) -> Failure:
        return self.failures[0]

    @property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys(job for failure in self.failures for job in failure.jobs))

    @property
    def suspects(self) -> list[Suspect]:
        return self.first.suspects[:MAX_SUSPECTS]


@dataclass
class Section:
    title: str
    blocks: bool
    causes: list[Cause]

    @property
    def size(self) -> int:
        return sum(len(cause.failures) for cause in self.causes)


def sections(report: Report) -> list[Section]:
    """The failures by kind and then by cause, with what blocks the merge first."""
    grouped: dict[tuple[bool, str], dict[object, list[Failure]]] = defaultdict(dict)
    for failure in report.failures:
        title = _TITLES[failure.category]
        if failure.optional:
            title = "Failures of optional jobs"
        elif failure.resolved:
            title = "Infrastructure failures that a re-run cleared"
        elif failure.inherited_from:
            title = "Inherited from lower in the stack"
        blame = tuple((suspect.sha, suspect.confirmed) for suspect in failure.suspects)
        key = (failure.cause or failure.reason, failure.category, failure.inherited_from, blame)
        grouped[failure.blocks, title].setdefault(key, []).append(failure)
    found = [
        Section(title, blocks, [Cause(same) for same in sorted(causes.values(), key=_larger_first)])
        for (blocks, title), causes in grouped.items()
    ]
    return sorted(found, key=lambda s: (not s.blocks, s.title != _TITLES["new"]))


def _larger_first(failures: list[Failure]) -> int:
    return -len(failures)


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
    def count(wanted: Callable[[Failure], object]) -> int:
        return len({f.test or f.cause for f in report.failures if wanted(f)})

    def of(category: Category) -> int:
        return count(
            lambda f: f.category == category and not (f.optional or f.resolved or f.inherited_from)
        )

    required = [problem for problem in report.problems if not problem.optional]
    pending = {problem.job for problem in required if problem.pending}
    unfinished = {problem.job for problem in required if problem.job} - pending
    inherited = count(lambda failure: failure.inherited_from and not failure.optional)
    base = f"merge base {short(report.base.commit)}" if report.base and report.base.commit else None
    phrases = [
        (of("new"), plural(of("new"), "new failure")),
        (inherited, f"{inherited:,} inherited from lower in the stack"),
        (of("unknown"), f"{plural(of('unknown'), 'failure')} that could not be judged"),
        (of("infrastructure"), plural(of("infrastructure"), "infrastructure failure")),
        (unfinished, f"{plural(len(unfinished), 'job')} incomplete"),
        (pending, f"{plural(len(pending), 'job')} pending"),
        (of("broken-at-base"), f"{of('broken-at-base'):,} already broken at {base or 'the base'}"),
        (of("fixed-upstream"), f"{of('fixed-upstream'):,} fixed since the base"),
        (of("flaky"), f"{of('flaky'):,} flaky"),
        (optional := count(lambda f: f.optional), f"{optional:,} failing in optional jobs"),
    ]
    said = [phrase for amount, phrase in phrases if amount]
    if report.verdict == "pass":
        passed = report.head.tests.passed
        green = plural(passed, "test") if passed else plural(len(report.head.jobs), "job")
        said.insert(0, "no new failures" if said else f"{green} passed")
    if report.fixed and said:
        said.append(f"{len(report.fixed):,} fixed")
    general = next((problem.what for problem in required if not problem.job), "")
    text = ", ".join(said) or general[:1].lower() + general[1:200].rstrip(".") or "no results"
    if report.bundled_only and not report.head.files:
        text += ". No job is configured, so the project's own tests did not run"
    elif report.bundled_only:
        text += ". Only the bundled op matrix ran; the project's own tests did not"
    return text + "."


def name_of(failure: Failure) -> str:
    return failure.test.removeprefix("::") or ", ".join(failure.jobs[:3]) or "(unnamed)"


def excerpt(failure: Failure, lines: int) -> str:
    """The reason, then as much of the end of the traceback as there is room for."""
    reason = failure.reason.splitlines()[: max(1, lines // 2)]
    # pytest's rules between frames, and its underlining, would crowd out the frames.
    details = [line for line in failure.details.splitlines() if line.strip("_^ \t")]
    room = lines - len(reason)
    shown = details[-room:] if room else []
    if len(shown) < len(details) and shown:
        shown[0] = "..."
    if not any(reason[0].strip() in line for line in shown if reason):
        shown = [*reason, *([""] if shown else []), *shown]
    return clipped(shown)


def clipped(lines: list[str]) -> str:
    return "\n".join(line if len(line) <= _WIDTH else line[: _WIDTH - 1] + "…" for line in lines)


def alike(problems: list[Problem]) -> list[list[Problem]]:
    """The problems, with those together that differ only in their job."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.optional, problem.pending, problem.what, problem.excerpt].append(problem)
    return [groups[key] for key in sorted(groups, key=lambda key: key[:2])]


def joint(problems: list[Problem]) -> str:
    """What goes between the jobs of like problems and what they say."""
    return "" if not problems[0].job else ": each " if problems[1:] else " "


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


def test_lists(report: Report) -> list[tuple[str, list[str]]]:
    lists = (
        ("fixed", report.fixed),
        ("added", report.added),
        ("removed", report.removed),
        ("newly skipped", report.newly_skipped),
    )
    return [(f"{len(tests):,} {title}", tests) for title, tests in lists if tests]

"""Judges the head's results against the base's."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from bot.text import plural
from bot.triage.classify import Finding, classify
from bot.triage.grid import matrix_grid
from bot.triage.inventory import Changes, compare_tests
from bot.triage.reasons import cause_of, reason_of
from bot.triage.report import CATEGORIES, Counts, Failure, Problem, Report, Side
from bot.triage.reproduce import reproduce
from pipelines.cache import digest
from pipelines.results.model import WHOLE_JOB, JobKey, Outcome, Results, all_of, junit_id

_TESTS = re.compile(r"(?<![a-z])(py|unit)?test", re.IGNORECASE)


def judge(
    head: Results,
    base: Results | None = None,
    *,
    bump: bool = False,
    optional: Collection[str] = (),
    expected: Collection[str] = (),
    refine: Callable[[Finding], Finding] | None = None,
) -> Report:
    """The report on `head`.

    In a `bump`, which different pins imply, tests must not vanish or start to skip. `optional`
    holds names or glob patterns of jobs that do not block. The `expected` jobs must be there, as
    must those of the base. `refine` may revise each finding with further evidence.
    """
    base = base if base and base.jobs else None
    changes = compare_tests(head, base) if base else Changes()
    jobs = _Jobs(head, base, optional)
    findings: Iterable[Finding] = (
        finding for job in head.jobs.values() for finding in classify(job, base, changes.old_names)
    )
    report = Report(
        head=_side(head, jobs),
        base=_side(base, jobs) if base else None,
        failures=_failures(map(refine, findings) if refine else findings, jobs),
        added=sorted(changes.added),
        removed=sorted(changes.removed),
        newly_skipped=sorted(changes.newly_skipped),
        fixed=sorted(changes.fixed),
        notes=_notes(head, jobs),
        bump=bump or bool(base and head.pins and base.pins and head.pins != base.pins),
        bundled_only=_only_bundled(head),
    )
    report.matrix = matrix_grid(head)
    report.problems += _unfinished_jobs(head, base, expected, jobs)
    if base:
        report.problems += _lost_tests(head, base, changes, report.bump, jobs)
    return report


def _only_bundled(head: Results) -> bool:
    """A linter or a build beside the bundled matrix is not the project's tests."""
    others = [job for job in head.jobs.values() if not (job.record and job.record.bundled)]
    tested = any(job.record or job.files or _TESTS.search(job.name) for job in others)
    return len(others) < len(head.jobs) and not tested


class _Jobs:
    """What the report calls each job, and which jobs do not block."""

    def __init__(self, head: Results, base: Results | None, optional: Collection[str]) -> None:
        self._platforms = Counter(name for name, _ in {*head.jobs, *(base.jobs if base else ())})
        self._optional = optional
        self._known = (base.jobs if base else {}) | head.jobs

    def label(self, key: JobKey) -> str:
        name, platform = key
        return f"{name} ({platform})" if self._platforms[name] > 1 else name

    def is_optional(self, key: JobKey) -> bool:
        name, job = key[0], self._known.get(key)
        # A matrix's jobs, such as "test (3.12)", also go by their common name.
        names = {name, name.partition(" (")[0], self.label(key)}
        names |= {*job.names, *job.aliases} if job else set()
        return any(
            name == pattern or fnmatchcase(name, pattern)
            for pattern in self._optional
            for name in names
        )

    def problem(self, key: JobKey, what: str) -> Problem:
        return Problem(self.label(key), what, optional=self.is_optional(key))


def _failures(findings: Iterable[Finding], jobs: _Jobs) -> list[Failure]:
    failures: dict[tuple[object, ...], Failure] = {}
    # What one job's log and another's report both show is one failure, as the report tells it.
    findings = sorted(findings, key=lambda finding: finding.faults[0].log_line is not None)
    reported = {finding.test for finding in findings}
    for finding in findings:
        job, fault = finding.job, finding.faults[0]
        test = in_report if (in_report := junit_id(finding.test)) in reported else finding.test
        cause, optional = cause_of(test, fault), jobs.is_optional(job.key)
        key = (test, finding.category, cause, optional, finding.resolved, finding.inherited_from)
        if key not in failures:
            failures[key] = Failure(
                test=test,
                category=finding.category,
                jobs=[],
                reason=reason_of(fault),
                details="\n\n".join(dict.fromkeys(_details(finding))),
                evidence=finding.evidence,
                cause=digest(cause)[:12],
                reproduce=reproduce(job, test, fault),
                url=fault.url or job.url,
                log_line=fault.log_line,
                optional=optional,
                resolved=finding.resolved,
                inherited_from=finding.inherited_from,
            )
        failures[key].jobs.append(jobs.label(job.key))
    return sorted(failures.values(), key=lambda f: (CATEGORIES.index(f.category), f.test))


def _details(finding: Finding) -> Iterator[str]:
    for fault in finding.faults:
        said = all(line.strip() in fault.text for line in fault.message.split("\n", 20)[:20])
        yield fault.text if said else f"{fault.message}\n{fault.text}".strip()


def _unfinished_jobs(
    head: Results, base: Results | None, expected: Collection[str], jobs: _Jobs
) -> Iterator[Problem]:
    for key, job in head.jobs.items():
        for gap in job.gaps:
            url, optional = gap.url or job.url, jobs.is_optional(key)
            yield Problem(jobs.label(key), gap.what, gap.excerpt, url, optional, gap.pending)
    at_base = [job for job in (base.jobs.values() if base else ()) if not job.stands_for_workflow]
    missing = [job for job in at_base if job.key not in head.jobs]
    accounted_for = all_of(job.names for job in (*head.jobs.values(), *missing))
    lacking = [(job.key, "ran at the base, but is missing here") for job in missing] + [
        ((name, ""), "is expected, but left no results")
        for name in expected
        if name not in accounted_for
    ]
    waiting = any(
        gap.pending and not jobs.is_optional(key)
        for key, job in head.jobs.items()
        for gap in job.gaps
    )
    for key, what in lacking:
        problem = jobs.problem(key, "has not started yet" if waiting else what)
        problem.pending = waiting
        yield problem
    if not head.jobs:
        yield Problem("", "There are no test results.")
    elif all(map(jobs.is_optional, head.jobs)):
        yield Problem("", "Only optional jobs ran.")


def _lost_tests(
    head: Results, base: Results, changes: Changes, bump: bool, jobs: _Jobs
) -> Iterator[Problem]:
    for key, job in head.jobs.items():
        before = base.jobs.get(key)
        if before is None or job.gaps:
            continue
        vanished, skipped = changes.vanished.get(key), changes.skipped.get(key)
        # Shards that do not say how many they are can lose their last one unnoticed.
        uncounted = not any(shard.count for shard in job.shards)
        if before.files and not job.files and job.succeeded and (bump or before.succeeded):
            yield jobs.problem(key, "has no test report, though it has one at the base")
        elif vanished and uncounted and len(job.shards) < len(before.shards):
            what = f"has fewer shards than at the base, and lacks {plural(len(vanished), 'test')}"
            yield jobs.problem(key, what)
        elif bump:
            for tests, verb in ((vanished, "did not run"), (skipped, "now skips")):
                if tests:
                    what = f"{verb} {plural(len(tests), 'test')} that ran on the old pin"
                    problem = jobs.problem(key, what)
                    problem.excerpt = "\n".join(sorted(tests)[:10])
                    yield problem


def _notes(head: Results, jobs: _Jobs) -> list[str]:
    said_by: dict[str, dict[str, None]] = {}
    for key, job in head.jobs.items():
        for note in job.notes:
            said_by.setdefault(note, {})[jobs.label(key)] = None
    return [f"{', '.join(names)}: {note}" for note, names in said_by.items()]


def _side(results: Results, jobs: _Jobs) -> Side:
    every = results.jobs.values()
    broken = all_of(job.faults for job in every if job.files) - {WHOLE_JOB}
    errors = broken & {
        test
        for job in every
        for test, faults in job.faults.items()
        if any(fault.kind == "error" for fault in faults)
    }
    passed = all_of(job.passed for job in every) - broken
    skipped = all_of(job.skipped for job in every) - broken - passed
    runs: Counter[Outcome] = sum((job.runs for job in every), Counter())
    outcomes = (len(passed), len(skipped), len(broken - errors), len(errors))
    return Side(
        commit=results.commit,
        pin=", ".join(sorted(results.pins)) or None,
        jobs=[jobs.label(key) for key in results.jobs],
        files=sum(job.files for job in every),
        suites=sum(job.suites for job in every),
        seconds=round(sum(job.seconds for job in every), 3),
        tests=Counts(sum(outcomes), *outcomes),
        runs=Counts(runs.total(), runs["passed"], runs["skipped"], runs["failed"], runs["errors"]),
    )

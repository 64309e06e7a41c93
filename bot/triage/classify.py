"""Gives each failure of one job its category, and the evidence for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bot.triage.inventory import is_uncollected
from bot.triage.reasons import reason_of, says_nothing, unmatched
from bot.triage.report import Category
from pipelines.results.model import WHOLE_JOB, Fault, JobResult, Results, junit_id


@dataclass
class Finding:
    job: JobResult
    test: str
    #: The faults that decided the category.
    faults: list[Fault]
    category: Category
    evidence: str
    resolved: bool = False
    inherited_from: int | None = None


def classify(job: JobResult, base: Results | None, old_names: dict[str, str]) -> Iterator[Finding]:
    for test, faults in job.faults.items():
        yield _against_base(job, test, faults, base, old_names.get(test, test))
    for test, faults in job.flaky.items():
        if test in job.faults:
            continue
        if _is_infrastructure(faults):
            yield Finding(job, test, faults, "infrastructure", "A re-run passed.", resolved=True)
        else:
            yield Finding(job, test, faults, "flaky", "Both passed and failed on this commit.")


def name_in(job: JobResult, test: str) -> str:
    """What the job calls the test. A log and a report name the same test differently."""
    if test in job.faults or test in job.flaky:
        return test
    in_report = junit_id(test)
    if job.files:
        return in_report
    return next((name for name in (*job.faults, *job.flaky) if junit_id(name) == in_report), test)


def _is_infrastructure(faults: list[Fault]) -> bool:
    return all(fault.kind == "infrastructure" for fault in faults)


def _against_base(
    job: JobResult, test: str, faults: list[Fault], base: Results | None, old_name: str
) -> Finding:
    def finding(category: Category, evidence: str, shown: list[Fault] = faults) -> Finding:
        return Finding(job, test, shown, category, evidence)

    if _is_infrastructure(faults):
        return finding("infrastructure", "The machine or a service failed, not the code.")
    if base is None:
        return finding("unknown", "There are no base results to compare with.")
    before = base.jobs.get(job.key)
    if before is None:
        for other in base.jobs.values():
            if other.stands_for_workflow and other.platform == job.platform:
                return finding("unknown", f"At the base, its workflow {other.gaps[0].what}.")
        return finding("new", _elsewhere(base, old_name) or "The base did not run this job.")
    old_name = name_in(before, old_name)
    if known := before.faults.get(old_name) or before.flaky.get(old_name):
        different = unmatched(faults, _renamed(known, old_name, test), _pins(job, before))
        bare = any(map(says_nothing, faults)) or all(map(says_nothing, known))
        if bare and old_name in before.faults:
            return finding("unknown", "Fails at the base too, with no reason to compare.")
        if not different and old_name in before.faults:
            if job.failed_in_ci and not before.failed_in_ci:
                return finding("unknown", "Fails at the base too, yet there its job did not fail.")
            return finding("broken-at-base", "Fails at the base for the same reason.")
        if not different and not bare and test != WHOLE_JOB:
            return finding("flaky", "Both passed and failed at the base, with the same error.")
        if _is_infrastructure(known) and old_name in before.faults:
            return finding("unknown", "At the base, the machine failed before this could be seen.")
        if old_name in before.faults and bool(faults[0].log_line) != bool(known[0].log_line):
            return finding("unknown", "Fails at the base too, but only one side left a report.")
        if old_name in before.faults:
            was = " ".join(reason_of(known[0]).split())[:200]
            return finding("new", f"Fails at the base for a different reason: {was}", different)
    if before.passes(old_name):
        return finding("new", _elsewhere(base, old_name) or "Passes at the base.")
    if old_name in before.skipped:
        return finding("new", "Is skipped at the base.")
    if before.gaps:
        return finding("unknown", f"At the base, this job {before.gaps[0].what}.")
    if test != WHOLE_JOB and WHOLE_JOB in before.faults:
        return finding("unknown", "At the base, this job failed before it could report this test.")
    if before.faults and is_uncollected(test, before.uncollected):
        return finding("unknown", "At the base, its module could not be imported.")
    return finding("new", _elsewhere(base, old_name) or "Does not occur at the base.")


def _pins(job: JobResult, before: JobResult) -> set[str]:
    if not (job.record and before.record) or job.record.pin == before.record.pin:
        return set()
    names = (name for r in (job.record, before.record) for name in (r.pin, r.installed) if name)
    # A version such as 1.18 could as well be a value.
    return {name for name in names if name.count(".") > 1 or len(name) >= 40}


def _elsewhere(base: Results, test: str) -> str | None:
    if test != WHOLE_JOB and any(test in job.faults for job in base.jobs.values()):
        return "Fails at the base only in another job or on another platform."
    return None


def _renamed(faults: list[Fault], old: str, new: str) -> list[Fault]:
    if old == new or faults[0].log_line:
        return faults
    old, new = old.partition("::")[2], new.partition("::")[2]
    return [
        replace(fault, message=fault.message.replace(old, new), text=fault.text.replace(old, new))
        for fault in faults
    ]

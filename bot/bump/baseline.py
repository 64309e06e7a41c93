"""Whether CI's results speak for a bump: the base needs the old pin, and the head the new one."""

from __future__ import annotations

from bot.bump.plan import Plan
from bot.config import Config
from bot.pins import Usage
from bot.pins.selection import record_path
from bot.triage.report import Failure, Problem, Report


def doubts_about_base(config: Config, report: Report, plan: Plan) -> list[Problem]:
    """With a range, the base's jobs may have installed the new release themselves, and failed."""
    old, tested = plan.changes.old, report.base.pin if report.base else None
    jobs = {label.split(" ")[0] for failure in excused(report) for label in failure.jobs}
    if not jobs:
        return []
    if tested and tested not in (old.version, old.commit, plan.base.current.name):
        doubt = f"ran with {tested}, not with"
    elif _floats(plan) and not (tested and jobs <= config.job.keys()):
        doubt = "had a range to choose from, so they may not have run with"
    else:
        return []
    what = (
        f"The failures that the base has too are not shown to be old: its jobs {doubt} "
        f"{plan.changes.name} {old.short_name}."
    )
    return [Problem("", what, remedy="Mend them, or run `bot triage` on this branch to compare.")]


def doubts_about_head(usage: Usage) -> list[Problem]:
    """For CI with none of the bot's jobs, which are the only ones that read the bot's record."""
    record = record_path(usage.dependency)
    recorded = next((pin for pin in usage.anchors if pin.path == record), None)
    theirs = [pin for pin in usage.anchors if pin.path != record and pin.kind != "weekly"]
    if not (recorded and theirs) or any(pin.value == recorded.value for pin in theirs):
        return []
    what = (
        f"No job is shown to have run with {usage.dependency.name} {recorded.value}: only {record} "
        f"moved, and {theirs[0].place} still has {theirs[0].value}."
    )
    return [Problem("", what, remedy="Move that pin by hand, or add a job with `bot init`.")]


def excused(report: Report) -> list[Failure]:
    by_base = ("broken-at-base", "fixed-upstream")
    return [f for f in report.failures if f.category in by_base and not f.optional]


def _floats(plan: Plan) -> bool:
    """Whether nothing kept a job at the base from installing the new release."""
    base, record = plan.base, record_path(plan.base.dependency)
    pinned = any(pin.path != record for pin in base.selection.moving)
    return not pinned and base.selection.usage.admits(plan.changes.new.version or "0")

"""Whether CI's results speak for a bump: the base needs the old pin, and the head the new one."""

from __future__ import annotations

from collections.abc import Collection

from bot.bump.plan import Plan
from bot.ci.workflows import FOLDER
from bot.config import Config
from bot.pins import Usage
from bot.pins.selection import record_path
from bot.triage.report import Failure, Problem, Report
from bot.upstream.versions import names_weekly, parse_version
from pipelines.revision import Revision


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


def doubts_about_head(usage: Usage, new: str, logged: Collection[str]) -> list[Problem]:
    """For CI with none of the bot's jobs, which are the only ones that are given the new pin.

    `logged` are the versions that its test jobs say they installed.
    """
    from bot.pins.companions import conflict_in

    name, version = usage.dependency.name, parse_version(new)
    revision = Revision("weekly" if names_weekly(new) else "release", new) if version else None
    if revision and (conflict := conflict_in(usage, revision)):
        return [Problem("", conflict, remedy="Move or loosen the requirement that is in the way.")]
    if version and version in map(parse_version, logged):
        return []
    if version and logged:
        why = f"the test jobs' logs name only {', '.join(sorted(logged))}"
    elif not (why := _why_ci_may_lag(usage, new)):
        return []
    remedy = f"Have a test job install that version of {name}, or add one with `bot init`."
    return [Problem("", f"No job is shown to have run with {name} {new}: {why}.", remedy=remedy)]


def _why_ci_may_lag(usage: Usage, new: str) -> str:
    """Empty if the project's own pins leave its workflows no choice but the new state."""
    record = record_path(usage.dependency)
    theirs = [pin for pin in usage.anchors if pin.path != record]
    theirs = [pin for pin in theirs if (pin.kind == "weekly") == names_weekly(new)] or theirs
    if not theirs:
        return "no pin makes a job install it, and no test job's log names it"
    # A workflow's own pin overrules the project's.
    deciding = [pin for pin in theirs if pin.path.startswith(f"{FOLDER}/")] or theirs
    comparable = [pin for pin in deciding if (pin.kind == "commit") == (not parse_version(new))]
    if not comparable or any(_holds(pin.value, new) for pin in comparable):
        return ""
    return f"{comparable[0].place} still has {comparable[0].value}"


def _holds(value: str, new: str) -> bool:
    """A pin can shorten a commit or a version."""
    version = parse_version(value)
    return new.startswith(value.removesuffix(".*")) or bool(
        version and version == parse_version(new)
    )


def excused(report: Report) -> list[Failure]:
    by_base = ("broken-at-base", "fixed-upstream")
    return [f for f in report.failures if f.category in by_base and not f.optional]


def _floats(plan: Plan) -> bool:
    """Whether nothing kept a job at the base from installing the new release."""
    base, record = plan.base, record_path(plan.base.dependency)
    pinned = any(pin.path != record for pin in base.selection.moving)
    return not pinned and base.selection.usage.admits(plan.changes.new.version or "0")

"""Says so first when a release that the project's range admits already breaks it."""

from __future__ import annotations

import shlex
from dataclasses import replace

from bot.bump.blame import new_failures
from bot.bump.plan import Plan
from bot.triage.report import Report


def users_alert(report: Report, plan: Plan) -> list[str]:
    """The alert, if `report`, from before any repair, shows that users are broken today."""
    base, new = plan.base, plan.changes.new
    if not (base.admits(new) and new_failures(report)):
        return []
    own = base.selection.usage.own_ranges[0]
    return [
        f"Your users are broken today: {own.written} at {own.place} already lets them install "
        f"{base.upstream.package} {new.name}, and tests that pass with {base.current.short_name} "
        "fail with it."
    ]


def with_alert(report: Report, plan: Plan, alert: list[str]) -> Report:
    """The report with that alert, and while it still fails, with the command that adds a cap."""
    advice = [_cap_advice(plan)] if alert and new_failures(report) and not plan.cap else []
    return replace(report, alerts=[*alert, *report.alerts], advice=[*report.advice, *advice])


def _cap_advice(plan: Plan) -> str:
    name, old, new = plan.changes.name, plan.changes.old.name, plan.changes.new.name
    command = ["bot", "bump-onnx"] if name == "onnx" else ["bot", "bump", name]
    command += ["--from", old, "--to", old, "--blocked-by", new]
    return (
        f"Until this is mended, keep your users on {old} with a cap, which a later bump lifts: "
        + f"`{shlex.join(command)}`"
    )

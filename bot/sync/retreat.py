"""Moves a red bump back to the last good state, so that the pin keeps moving."""

from __future__ import annotations

from bot.bisect.bisection import bisect
from bot.bump.plan import plan_update
from bot.bump.trial import Trial, run_trial
from bot.bump.update import commit_update
from bot.config import Config
from bot.sync.request import Request
from bot.upstream.compare import compare


def retreat(config: Config, trial: Trial, request: Request) -> Trial:
    """The trial of the last good state; if there is none, this one with its culprits named."""
    plan = trial.update.plan
    if trial.report.verdict != "fail" or not plan.changes.commits:
        return trial
    trial, answer = bisect(config, trial)
    if not answer.last_good:
        return trial
    base = plan.base
    changes = compare(base.upstream, base.current, base.resolve(answer.last_good), base.tree)
    way_back = plan_update(base, changes, list(answer.culprits), workflows=request.workflows)
    return run_trial(config, commit_update(way_back))

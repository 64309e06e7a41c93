"""The summary comment on a bump's pull request."""

from __future__ import annotations

import time

from bot.config import Config
from bot.github import GitHub, Pull
from bot.report.model import Problem, Report
from bot.triage.publish import COMMENT_NAME, publish_report


def comment_on(github: GitHub, config: Config, pull: Pull, head: str, report: Report) -> None:
    if pull.has_label(config.triage.skip_label):
        return
    # For a moment after a push, GitHub still gives the pull request's old head.
    for pause in (0, 1, 3):
        time.sleep(pause)
        if publish_report(github, pull, report, head):
            return


def withdraw_verdict(github: GitHub, config: Config, pull: Pull, head: str) -> None:
    """A verdict on an earlier commit must not stand under a new, untested one."""
    state = github.sticky(pull.number, COMMENT_NAME).state
    if isinstance(state, dict) and state.get("head") != head:
        waiting = Problem("", f"No job has finished on {head[:7]} yet.", pending=True)
        comment_on(github, config, pull, head, Report(problems=[waiting], bump=True))

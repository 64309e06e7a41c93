"""The summary comment on a bump's pull request."""

from __future__ import annotations

import time

from bot.bump.existing import name_suspects
from bot.bump.plan import Plan
from bot.ci.posting import COMMENT_NAME, publish_report
from bot.ci.pull_request import judge_pull_request
from bot.config import Config
from bot.github import GitHub, GitHubError, Pull
from bot.triage.report import Problem, Report


def report_from_ci(
    github: GitHub, config: Config, pull: Pull, head: str, plan: Plan | None
) -> bool:
    """Publish CI's verdict, which may cover more than this machine ran. False if it has no run."""
    try:
        if not any(github.actions.runs(head_sha=head)):
            return False
    except GitHubError as error:
        if error.status != 404:  # a server with no Actions
            raise
        return False
    judged = judge_pull_request(github, pull.number, config)
    judged.publish(github, name_suspects(config, judged.report, judged.pull, plan))
    return True


def comment_on(
    github: GitHub, config: Config, pull: Pull, head: str, report: Report, plan: Plan | None = None
) -> None:
    if pull.has_label(config.triage.skip_label):
        return
    # A pass on this machine must not turn a commit green that CI has found red, or not finished.
    if report.verdict == "pass" and report_from_ci(github, config, pull, head, plan):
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

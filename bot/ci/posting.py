"""Puts a report where people and branch protection see it."""

from __future__ import annotations

from dataclasses import replace

from bot.github import GitHub, GitHubError, Pull, Status
from bot.render.markdown import render_markdown
from bot.render.summary import headline
from bot.text import plural
from bot.triage.report import Report
from pipelines.cache import digest
from pipelines.progress import note

COMMENT_NAME = "triage"
STATUS_CONTEXT = "onnx-sync-bot/triage"


def status_of(report: Report, url: str = "") -> Status:
    """Green only on `pass`. A status outlives a change of base, so the stack must be sound too."""
    waiting = any(problem.pending and not problem.optional for problem in report.problems)
    states = {"pass": "success", "fail": "failure", "incomplete": "pending" if waiting else "error"}
    state = "pending" if report.waits_for_stack else states[report.verdict]
    return Status(STATUS_CONTEXT, state, headline(report), url)


def _set_status(github: GitHub, commit: str, status: Status) -> None:
    """A token that may only comment still gets its report out, unless a wrong green would stay."""
    try:
        github.commits.set_status(commit, status)
    except GitHubError as error:
        if error.status not in (403, 404):
            raise
        standing = github.commits.statuses_if_readable(commit).get(STATUS_CONTEXT)
        if standing and standing.state == "success" != status.state:
            raise
        note(f"warning: could not set the commit status, which needs `statuses: write`. {error}")


def _gist(report: Report) -> str:
    """The same for two runs that differ only in timings, addresses and temporary paths."""
    steady = replace(
        report,
        head=replace(report.head, seconds=0),
        base=report.base and replace(report.base, seconds=0),
        failures=[
            replace(failure, reason=failure.cause, details="") for failure in report.failures
        ],
    )
    return digest(render_markdown(steady))


def publish_report(github: GitHub, pull: Pull, report: Report, head_commit: str) -> bool:
    """Set the commit's status and keep the one comment current.

    False if the pull request has a newer head by now, whose comment this must not overwrite.
    """
    # The status goes first, so that a refused comment cannot leave an old green standing.
    _set_status(github, head_commit, status_of(report, pull.url))
    sticky, text = github.sticky(pull.number, COMMENT_NAME), render_markdown(report)
    if github.pulls.get(pull.number).head_sha != head_commit:
        note(f"Pull request {pull.number} has a newer commit, so its comment is left alone.")
        return False
    stored = sticky.state if isinstance(sticky.state, dict) else {}
    revisions = stored["revisions"] if isinstance(stored.get("revisions"), int) else 0
    gist = _gist(report)
    if sticky.text and stored.get("text") == gist and stored.get("head") == head_commit:
        sticky.write(sticky.text, stored)  # no edit, but a racing run's copy goes
        return True
    if sticky.comment and stored.get("text") != gist:
        revisions += 1
    state = {"text": gist, "revisions": revisions, "head": head_commit}
    footer = f"\n\n<sub>Revised {plural(revisions, 'time')}.</sub>" if revisions else ""
    sticky.write(text + footer, state)
    return True

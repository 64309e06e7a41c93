"""What follows a merge, whoever made it: tests of the new commit, and "merged in <commit>"."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice

from bot.bump.existing import dependency_of
from bot.bump.state import BumpState
from bot.bump.trailers import trailers
from bot.ci.workflows import workflows_in
from bot.events.context import Repository
from bot.github import GitHubError, Pull
from bot.github.identity import ACTIONS_LOGIN
from bot.github.model import Commit
from pipelines.progress import note

_COMMENT = "merged"
_RECENT = timedelta(days=1)
_MOST_PULLS = 30
_MOST_COMMITS = 100


def announce(repository: Repository, pull: Pull, commit: str) -> bool:
    """False if it had been said, or if the pull request opted out."""
    if pull.has_label(repository.config.triage.skip_label):
        return False
    sticky = repository.github.sticky(pull.number, _COMMENT)
    is_news = sticky.comment is None
    sticky.write(sticky.text or f"This pull request was merged in {commit}.")
    return is_news


def start_tests(repository: Repository, pull: Pull) -> None:
    """A merge by GITHUB_TOKEN starts no workflow, which would leave its commit with no results."""
    github = repository.github
    pull = github.pulls.get(pull.number)
    if pull.merged_by != ACTIONS_LOGIN or pull.base_branch != github.default_branch:
        return
    if (commit := github.commits.get(pull.base_branch).sha) != pull.merge_sha:
        return
    started = {run.path.rpartition("/")[2] for run in github.actions.runs(head_sha=commit)}
    for workflow in workflows_in(repository.checkout.root):
        if workflow.file in started or not workflow.runs_on("pull_request", "push"):
            continue
        try:
            github.actions.dispatch(workflow.file, pull.base_branch)
        except GitHubError as error:
            if error.status not in (403, 404, 422):
                raise
            note(
                f"warning: {workflow.file} will not run on {commit[:10]}. Give it a "
                f"workflow_dispatch trigger, or use an App token. {error}"
            )


def recently_closed(repository: Repository) -> list[Pull]:
    since = (datetime.now(UTC) - _RECENT).strftime("%Y-%m-%dT%H:%M:%SZ")
    latest = islice(repository.github.pulls.listed("closed"), _MOST_PULLS)
    return [pull for pull in latest if (pull.closed_at or "") >= since]


def follow_merges(repository: Repository, pulls: Iterable[Pull]) -> list[str]:
    """For those of these closed pull requests that landed, do what is not done yet."""
    github = repository.github

    @cache
    def main() -> list[Commit]:
        return list(islice(github.commits.history(github.default_branch), _MOST_COMMITS))

    said = []
    for pull in pulls:
        commit = pull.merge_sha if pull.merged else _landed_as(pull, main())
        if pull.merged and commit == main()[0].sha:
            start_tests(repository, pull)
        if commit and announce(repository, pull, commit):
            said.append(f"Told #{pull.number} that it was merged in {commit[:10]}.")
    return said


def _landed_as(pull: Pull, main: list[Commit]) -> str | None:
    """The oldest commit that says it is this pull request. One that only closed it is not."""
    number, url = f"#{pull.number}", re.escape(pull.url)
    claims = re.compile(
        rf"\A(?:.*\({number}\)$|PR {number}:)"
        rf"|^(?:Pull[- ]Request(?:[- ]resolved)?|PR-URL): *(?:{url}|{number})$"
        rf"|^Merging this change closes (?:{url}|{number})$"
        rf"|^COPYBARA_INTEGRATE_REVIEW={url} ",
        re.IGNORECASE | re.MULTILINE,
    )
    state, opened = BumpState.of(pull), datetime.fromisoformat(pull.created_at)
    bump = {": ".join(pair) for pair in trailers(state.dependency, state.old, state.new).items()}
    for commit in reversed(main):
        lines = [line.rstrip() for line in commit.message.splitlines()]
        same_bump = dependency_of(pull) and bump <= set(lines)
        claimed = same_bump or claims.search("\n".join(lines))
        if claimed and datetime.fromisoformat(commit.committed_at) >= opened:
            return commit.sha
    return None

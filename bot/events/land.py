"""Merges exactly the commit that was judged, and only on the verdict `pass`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from bot.bump.existing import dependency_of
from bot.bump.extent import goes_beyond_pins
from bot.bump.state import is_paused
from bot.ci.pull_request import Triaged
from bot.ci.stack import is_ghstack
from bot.events.context import Repository
from bot.events.landed import announce, start_tests
from bot.github import GitHubError, Pull
from bot.render.summary import findings
from bot.triage.report import Report

#: An admin's token may be able to merge in these states. The bot does not try.
_PROTECTED = {
    "blocked": "Branch protection wants something more, such as a review or a required check.",
    "behind": "Branch protection wants its branch to be up to date.",
}
_UNSEEN_CHECK = (
    "GitHub says that a check is not green, and the bot can see none that accounts for it. Look at "
    "the pull request's checks, and see that the token has `checks: read`."
)


@dataclass(frozen=True)
class Landing:
    #: "waiting" may end by itself; "held" needs a person.
    status: Literal["merged", "would-merge", "queued", "waiting", "held"]
    pull: Pull
    reason: str = ""
    commit: str | None = None

    @property
    def message(self) -> str:
        number = f"#{self.pull.number}"
        if self.status == "merged":
            return f"{number} is merged in {self.commit}."
        if self.status == "would-merge":
            return f"{number} would be merged at {self.pull.head_sha[:10]}."
        if self.status == "queued":
            return f"{number} is in the merge queue at {self.pull.head_sha[:10]}."
        return f"{number} was not merged. {self.reason}"


def land(
    repository: Repository,
    triaged: Triaged,
    *,
    expected: str | None = None,
    automatic: bool = False,
    dry_run: bool = False,
) -> Landing:
    """`expected` is the commit, or its start, that a person asked to merge."""
    pull, head = triaged.pull, triaged.head
    if triaged.report.verdict == "pass":
        pull = repository.github.pulls.with_mergeability(pull.number)
    if pull.merged:
        return finish(repository, pull, pull.merge_sha or head, dry_run=dry_run)
    if reason := _unwanted(pull, head, expected):
        return Landing("held", pull, reason)
    if stopped := _unproven(pull, triaged.report):
        return stopped
    if automatic and (reason := _needs_a_person(repository, pull, triaged.report)):
        return Landing("held", pull, f"{reason} Comment `/bot merge` to merge it anyway.")
    has_queue = repository.github.rules(pull.base_branch).merge_queue
    if stopped := _unmergeable(pull, triaged, has_queue=has_queue):
        return stopped
    if dry_run:
        return Landing("would-merge", pull)
    return _enqueue(repository, pull, automatic) if has_queue else _merge_now(repository, pull)


def _enqueue(repository: Repository, pull: Pull, automatic: bool) -> Landing:
    """Add it to the merge queue. The bot does not by itself add again what the queue dropped."""
    github, head = repository.github, pull.head_sha
    sticky = github.sticky(pull.number, "queued")
    if automatic and sticky.read(str) == head and not github.pulls.is_queued(pull.number):
        return Landing("held", pull, "It left the merge queue. Comment `/bot merge` to try again.")
    try:
        github.pulls.enqueue(pull.number, head)
    except GitHubError as error:
        if error.status != 422:
            raise
        return Landing("held", pull, str(error))
    sticky.write(f"{head} passed, and was added to the merge queue.", head)
    return Landing("queued", pull)


def _merge_now(repository: Repository, pull: Pull) -> Landing:
    try:
        commit = _merge(repository, pull)
    except GitHubError as error:
        if error.status not in (405, 409):
            raise
        now = repository.github.pulls.get(pull.number)
        if not (now.merged and now.merge_sha):  # unless a racing run merged it
            return Landing("held", now, str(error))
        commit = now.merge_sha
    return finish(repository, pull, commit)


def finish(repository: Repository, pull: Pull, commit: str, *, dry_run: bool = False) -> Landing:
    """All that follows a merge. Doing it again changes nothing."""
    if not dry_run:
        start_tests(repository, pull)
        announce(repository, pull, commit)
    return Landing("merged", pull, commit=commit)


def is_running(report: Report) -> bool:
    return any(problem.pending and not problem.optional for problem in report.problems)


def _unwanted(pull: Pull, judged: str, expected: str | None) -> str | None:
    if not pull.is_open:
        return "It is closed."
    if pull.head_sha != judged or not judged.startswith(expected or ""):
        return f"Its head is now {pull.head_sha[:10]}, not {(expected or judged)[:10]}."
    if pull.draft:
        return "It is a draft."
    if is_paused(pull):
        return "It is paused. Comment `/bot resume` on it."
    if is_ghstack(pull):
        return "It belongs to ghstack, so land it with `ghstack land`."
    return None


def _unproven(pull: Pull, report: Report) -> Landing | None:
    if report.verdict != "pass":
        waiting = report.verdict == "incomplete" and is_running(report)
        reason = f"The verdict is {report.verdict}: {findings(report)}"
        return Landing("waiting" if waiting else "held", pull, reason)
    if report.waits_for_stack:
        return Landing("held", pull, "It inherits a new failure from lower in its stack.")
    return None


def _needs_a_person(repository: Repository, pull: Pull, report: Report) -> str | None:
    # Only the bot's runner records a pin, so a green linter alone does not count.
    if report.bundled_only or not (report.head.tests.passed or report.head.pin):
        return "Nothing shows that the project's own tests ran."
    if pull.base_branch != repository.github.default_branch:
        return "It does not go into the default branch."
    if repository.has_peoples_commits(pull):
        return "It has commits that are not the bot's."
    dependency = repository.config.dependency_named(dependency_of(pull) or "onnx")
    main = repository.policies.default.commit
    if goes_beyond_pins(repository.checkout, pull.head_sha, main, dependency):
        return "It changes more than pins, as a repair does, and so needs a review."
    return None


def _unmergeable(pull: Pull, triaged: Triaged, *, has_queue: bool) -> Landing | None:
    if pull.mergeable is None:
        return Landing("waiting", pull, "GitHub has not yet worked out whether it can be merged.")
    if not pull.mergeable:
        return Landing("held", pull, f"It conflicts with {pull.base_branch}.")
    if pull.mergeable_state == "unstable" and not triaged.shows_red:
        return Landing("waiting", pull, _UNSEEN_CHECK)
    # A queue brings the branch up to date, and no token gets into it past protection.
    reason = None if has_queue else _PROTECTED.get(pull.mergeable_state)
    return Landing("held", pull, reason) if reason else None


def _merge(repository: Repository, pull: Pull) -> str:
    github = repository.github
    method = repository.config.actions.merge_method or [*github.merge_methods, "merge"][0]
    message = None
    if method == "squash" and dependency_of(pull):
        # A repository's default message can drop the trailers that releases and reverts go by.
        message = _squashed([commit.message for commit in github.pulls.commits(pull.number)])
    return github.pulls.merge(pull.number, pull.head_sha, method=method, message=message)


def _squashed(messages: list[str]) -> str:
    """An update's messages, listed as GitHub does. The pin's goes last, for its trailers."""
    first, *later = messages
    if others := [message for message in later if not message.startswith("Merge ")]:
        return "\n\n".join(f"* {message.strip()}" for message in (*others, first))
    return first.partition("\n")[2].strip()

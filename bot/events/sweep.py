"""Finds the open pull requests whose status is older than their results.

GitHub drops events, and sends none for a run that GITHUB_TOKEN started.
"""

from __future__ import annotations

import time
from collections.abc import Sequence

from bot.ci.merge_group import QUEUE_PREFIX, MergeGroup
from bot.ci.services import STATUS_CONTEXT
from bot.events import follow_up
from bot.events.context import Repository
from bot.github import Pull

#: A look costs two requests, and a verdict some dozens. GITHUB_TOKEN has 1,000 an hour.
_NEWEST_LOOKED_AT = 40
_OTHERS_LOOKED_AT = 40
_MOST_OUTDATED = 10
_MOST_UNDECIDED = 3
_SECONDS_A_TURN = 3 * 3600


def catch_up(repository: Repository, pull: Pull, changed: str) -> list[str]:
    """Judge it. A status that stays the same is renewed, so that the next sweep passes it by."""
    done = follow_up.triage_and_act(repository, pull.number)
    repository.github.commits.renew_status(pull.head_sha, STATUS_CONTEXT, older_than=changed)
    return done


def pulls_to_judge(repository: Repository) -> dict[Pull, str]:
    """Those with newer results than their status, and a few that still wait for a verdict.

    Each comes with the time of its newest result.
    """
    skip_label = repository.config.triage.skip_label
    listed = repository.github.pulls.listed()
    # The bot's own updates are judged on every schedule anyway.
    pulls = [
        p for p in listed if not (follow_up.bumped_by(repository, p) or p.has_label(skip_label))
    ]
    newest, others = pulls[:_NEWEST_LOOKED_AT], pulls[_NEWEST_LOOKED_AT:]
    outdated, undecided, changed = [], [], {}
    for pull in [*newest, *_this_turn(others, _OTHERS_LOOKED_AT)]:
        statuses = repository.github.commits.statuses(pull.head_sha)
        ours = statuses.pop(STATUS_CONTEXT, None)
        times = [status.updated_at for status in statuses.values()]
        times += repository.github.commits.check_times(pull.head_sha)
        changed[pull] = max(times, default="")
        if times and (ours is None or changed[pull] >= ours.updated_at):
            outdated.append(pull)
        elif ours and ours.state in ("pending", "error"):  # it may have waited for its base
            undecided.append(pull)
    chosen = _this_turn(outdated, _MOST_OUTDATED) + _this_turn(undecided, _MOST_UNDECIDED)
    return {pull: changed[pull] for pull in chosen}


def groups_in_queue(repository: Repository) -> list[MergeGroup]:
    """The merge groups that have had a run and no verdict. Git lists them for no request."""
    pattern, github = f"refs/heads/{QUEUE_PREFIX}*", repository.github
    groups = (MergeGroup.on(*ref) for ref in repository.on_origin(pattern).items())
    waiting = []
    for group in filter(None, groups):
        status = github.commits.statuses(group.commit).get(STATUS_CONTEXT)
        is_due = status is None or status.state == "pending"
        if is_due and any(github.actions.runs(head_sha=group.commit, event="merge_group")):
            waiting.append(group)
    return waiting[:_MOST_OUTDATED]


def _this_turn(pulls: Sequence[Pull], count: int) -> list[Pull]:
    """At most `count` of them, and others in the next sweep, so that none waits for ever."""
    if len(pulls) <= count:
        return list(pulls)
    in_order = sorted(pulls, key=lambda pull: pull.number)
    start = int(time.time() // _SECONDS_A_TURN) * count % len(in_order)
    return (in_order[start:] + in_order[:start])[:count]

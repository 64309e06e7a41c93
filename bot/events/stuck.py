"""One issue for each pin that has been stuck too long. It closes when the pin moves."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from itertools import takewhile

from bot.bump.pinned import Pinned
from bot.bump.project import Project
from bot.bump.proposal import COMMIT
from bot.bump.state import BumpState, is_paused
from bot.config import Dependency
from bot.events.context import Repository
from bot.git.branches import BRANCH_PREFIX
from bot.github import Pull, read_mark, with_mark
from bot.pins.finding import NoPin
from bot.text import code, link
from bot.upstream.versions import names_weekly

LABEL = "bot:stuck"
_MOST_COMMITS = 20


def track(repository: Repository, dependency: Dependency) -> str | None:
    """What changed, if anything did."""
    github, mark = repository.github, f"stuck-{dependency.name}"
    pulls = github.pulls.for_branch(BRANCH_PREFIX + dependency.name)
    pin = BumpState.of(pulls[0]).old if pulls else ""
    if not pin:
        return None
    attempts = list(takewhile(lambda p: not p.merged and BumpState.of(p).old == pin, pulls))
    pinned = _pinned(repository, dependency, pin) if _is_overdue(attempts, dependency) else None
    if pinned and pinned.current.name != pin:
        pinned = None
    issues = github.issues.marked(mark, label=LABEL, state="all" if pinned else "open")
    # The oldest stays, should two runs have opened one each.
    ours = [issue for issue in issues if pinned and _pin_in(issue.body, mark) == pin][-1:]
    done = None
    for issue in issues:
        if issue.state == "open" and issue not in ours:
            github.issues.close(issue)
            done = f"Closed #{issue.number}: {dependency.name} is no longer stuck there."
    if not pinned:
        return done
    title = f"{dependency.name} is stuck at {pinned.current.short_name}"
    body = with_mark(_describe(pinned, attempts), mark, pin)
    if not ours and not is_paused(attempts[0]):
        return f"Opened #{github.issues.create(title, body, [LABEL]).number}: {title}."
    if ours and ours[0].state == "open":  # one that a person closed stays closed
        github.issues.update(ours[0], body)
    return done


def _is_overdue(attempts: list[Pull], dependency: Dependency) -> bool:
    if not attempts or not dependency.stuck_days:
        return False
    waited = datetime.now(UTC) - datetime.fromisoformat(attempts[-1].created_at)
    return waited >= timedelta(days=dependency.stuck_days)


def _pinned(repository: Repository, dependency: Dependency, pin: str) -> Pinned | None:
    try:
        return Project.read(repository.checkout, "HEAD", dependency).pinned(
            weekly=names_weekly(pin)
        )
    except NoPin:
        return None


def _pin_in(body: str, mark: str) -> str | None:
    found = read_mark(body, mark)
    return found.read(str) if found else None


def _describe(pinned: Pinned, attempts: list[Pull]) -> str:
    states = list(map(BumpState.of, attempts))
    blockers = next(filter(None, ([*s.culprits, *s.blocked_by] for s in states)), [])
    commits = [
        link(code(sha[:10]), pinned.upstream.commit_url(sha))
        for sha in dict.fromkeys(blockers[:_MOST_COMMITS])
        if COMMIT.fullmatch(str(sha))
    ]
    latest = attempts[0]
    lines = [
        f"{code(pinned.dependency.name)} is still at {code(pinned.current.short_name)}, though an "
        f"update has been on offer since {attempts[-1].created_at[:10]}. The latest is "
        f"#{latest.number}{'' if latest.is_open else ', which was closed'}.",
        f"**In the way:** upstream's {', '.join(commits)}."
        if commits
        else "No upstream commit has been shown to be in the way.",
    ]
    if latest.is_open and states[0].last_good:
        lines.append(
            f"Comment `/bot retreat` there to take all up to {code(states[0].last_good[:12])}."
        )
    return "\n\n".join([*lines, "This issue closes when the pin moves."])

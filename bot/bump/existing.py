"""An existing bump, read back from its commit."""

from __future__ import annotations

from dataclasses import dataclass

from bot.bump import blame
from bot.bump.pinned import Pinned
from bot.bump.state import BumpState
from bot.bump.trailers import latest_bump
from bot.config import Config, Dependency
from bot.git.branches import BRANCH_PREFIX
from bot.git.checkout import Checkout
from bot.github import Pull
from bot.triage.report import Report
from bot.upstream.changes import Changes, compare
from pipelines.errors import UserError


@dataclass(frozen=True)
class ExistingBump:
    base: Pinned
    head: Pinned
    changes: Changes

    @classmethod
    def at(
        cls, checkout: Checkout, commit: str, dependency: Dependency, url: str | None = None
    ) -> ExistingBump:
        """`commit` is the bot's, or one that people added on top of it."""
        past = latest_bump(checkout, commit, dependency.name)
        if past is None or not (parent := checkout.git.commit_of(f"{past.commit}^")):
            raise UserError(
                f"The history of {commit[:10]} here has no update of {dependency.name} with its "
                "parent. Run `bot bump-onnx` first, or deepen this clone."
            )
        base = Pinned.read(checkout, parent, dependency, url)
        return cls.between(base, Pinned.read(checkout, commit, dependency, url))

    @classmethod
    def between(cls, base: Pinned, head: Pinned) -> ExistingBump:
        return cls(base, head, compare(head.upstream, base.current, head.current, base.tree))


def dependency_of(pull: Pull) -> str | None:
    """The dependency that this pull request bumps, if it is the bot's."""
    ours = pull.head_branch.startswith(BRANCH_PREFIX) and not pull.from_fork
    return pull.head_branch.removeprefix(BRANCH_PREFIX) if ours else None


def name_suspects(config: Config, report: Report, pull: Pull) -> None:
    """Add suspects, and any confirmed culprits, to a report on a bump. It runs nobody's code."""
    name = dependency_of(pull)
    if name is None or not blame.new_failures(report):
        return
    try:
        checkout = Checkout.here()
        checkout.fetch(pull.head_sha)
        bump = ExistingBump.at(checkout, pull.head_sha, config.dependency_named(name))
        blame.add_suspects(report, bump.head.upstream, bump.changes, bump.head.tree)
    except UserError as error:
        report.notes.append(f"No upstream commit could be suspected. {error}")
        return
    state = BumpState.of(pull)
    if state.new == bump.changes.new.name:
        blame.add_culprits(report, state.culprits, bump.head.upstream, bump.changes)
        if state.last_good:
            good = state.last_good[:12]
            report.notes.append(f'The last good state is {good}. "/bot retreat" moves this there.')
        elif state.bisected and not state.culprits:
            report.notes.append("A bisect named no culprit. Its log says why.")

"""One bump, from the pin to the pull request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from bot.bump import branch, prepare
from bot.bump.history import latest_bump
from bot.bump.pinned import Pinned
from bot.bump.proposal import BRANCH_PREFIX, Proposal, load
from bot.bump.publish import Held, Publisher
from bot.checkout import Checkout
from bot.config import Config
from bot.github import Pull, connect
from bot.pins import move_pins
from bot.report import changelog
from bot.upstream import Changes, compare
from pipelines.errors import UserError
from pipelines.progress import note
from pipelines.revision import Revision

if TYPE_CHECKING:
    from bot.report.model import Report


@dataclass(frozen=True)
class Request:
    dependency: str
    to: str | None = None
    upstream: str | None = None
    publish: bool = False
    dry_run: bool = False
    test: bool = True
    refresh: bool = False
    blocked_by: Sequence[str] = ()


@dataclass
class Outcome:
    status: Literal["updated", "up-to-date", "held"]
    proposal: Proposal
    reason: str = ""
    pull: Pull | None = None
    changes: Changes | None = None
    report: Report | None = None
    results: Path | None = None
    left_alone: list[tuple[str, str]] = field(default_factory=list)


def bump(checkout: Checkout, config: Config, request: Request) -> Outcome:
    dependency = config.dependency_named(request.dependency)
    base, publisher = checkout.tree().commit, None
    if request.publish:
        publisher, upstream_base = _publisher(checkout, config, dependency.name)
        if upstream_base != base:  # never publish work that its author has not pushed
            note(f"Starting from origin's default branch ({upstream_base[:10]}), not from HEAD.")
        base = upstream_base
    pinned = Pinned.read(checkout, base, dependency, request.upstream)
    target = pinned.resolve(request.to) if request.to else pinned.newest()
    old = pinned.current.name
    if target is None or (request.to and pinned.is_at(target)):
        proposal = Proposal(dependency.name, base, old, old, requested=bool(request.to))
        closed = publisher.close_if_overtaken(proposal) if publisher and not request.to else None
        return Outcome("up-to-date", proposal, pull=closed)
    outcome = _describe(pinned, target, request)
    try:
        _refuse_reverted(checkout, outcome.proposal)
        if request.dry_run:
            return outcome
        if publisher:
            publisher.check(outcome.proposal)
        _commit(pinned, outcome, publishing=request.publish)
        if request.test:
            _test(pinned, config, outcome)
            if (
                dependency.retreat
                and not request.to
                and (back := _retreat(pinned, config, outcome))
            ):
                return bump(checkout, config, replace(request, to=back[0], blocked_by=back[1]))
            if publisher:
                publisher.look_again()
        if publisher:
            _publish(publisher, config, outcome)
    except Held as held:
        pull = publisher.open_pull if publisher else None
        return Outcome("held", replace(outcome.proposal, commit=None), str(held), pull)
    branch.write_local_branch(checkout, outcome.proposal)
    return outcome


def publish_prepared(checkout: Checkout, config: Config, name: str, folder: Path) -> Outcome:
    publisher, _ = _publisher(checkout, config, name)
    proposal = load(checkout, folder)
    if proposal.dependency != name:
        raise UserError(f"{folder} holds a bump of {proposal.dependency}, not of {name}.")
    if proposal.commit is None:
        if proposal.old != proposal.new:
            return Outcome("held", proposal, "Prepare held this update back.")
        closed = None if proposal.requested else publisher.close_if_overtaken(proposal)
        return Outcome("up-to-date", proposal, pull=closed)
    outcome = Outcome("updated", proposal)
    if proposal.triage:
        from bot.report.model import Report

        outcome.report = Report.from_json(proposal.triage)
    try:
        _publish(publisher, config, outcome)
    except Held as held:
        return Outcome("held", proposal, str(held), publisher.open_pull)
    return outcome


def _publisher(checkout: Checkout, config: Config, name: str) -> tuple[Publisher, str]:
    github, origin = connect(checkout), branch.read_origin(checkout, BRANCH_PREFIX + name)
    dependency = config.dependency_named(name)
    return Publisher(checkout, github, dependency, origin, BRANCH_PREFIX + name), origin.base


def _describe(pinned: Pinned, target: Revision, request: Request) -> Outcome:
    changes = compare(pinned.upstream, pinned.current, target, pinned.tree)
    proposal = Proposal(
        pinned.dependency.name,
        pinned.tree.commit,
        pinned.current.name,
        target.name,
        title=changelog.title(changes),
        requested=bool(request.to or request.refresh),
        refresh=request.refresh,
        blocked_by=[pinned.upstream.resolve(ref).commit or ref for ref in request.blocked_by],
        changes=changes.to_json(),
    )
    outcome = Outcome("updated", proposal, changes=changes, left_alone=prepare.left_alone(pinned))
    if request.dry_run:
        proposal.files = sorted(move_pins(pinned.tree, pinned.selection, target, pinned.dependency))
        _write_body(pinned, outcome, changes)
    return outcome


def _write_body(pinned: Pinned, outcome: Outcome, changes: Changes) -> None:
    proposal, outcome.changes = outcome.proposal, changes
    proposal.body = prepare.pull_request_body(
        pinned, changes, proposal.files, outcome.left_alone, proposal.blocked_by
    )


def _refuse_reverted(checkout: Checkout, proposal: Proposal) -> None:
    past = None if proposal.requested else latest_bump(checkout, proposal.base, proposal.dependency)
    if past and past.new == proposal.new:
        raise Held(
            f"This update was made in {past.commit[:10]} and then reverted, so it is not proposed "
            f"again. Pass --to {proposal.new} to insist."
        )


def _commit(pinned: Pinned, outcome: Outcome, *, publishing: bool) -> None:
    proposal, changes, checkout = outcome.proposal, outcome.changes, pinned.checkout
    assert changes
    message = prepare.commit_message(pinned, changes)
    commit, proposal.files = pinned.commit_moved_to(changes.new, message)
    proposal.commit = branch.reuse_existing(checkout, commit, f"refs/heads/{proposal.branch}")
    if not publishing and (reason := branch.why_local_branch_stays(checkout, proposal)):
        raise Held(reason)
    _write_body(pinned, outcome, changes)


def _test(pinned: Pinned, config: Config, outcome: Outcome) -> None:
    from bot.bump import blame, testing

    proposal, changes = outcome.proposal, outcome.changes
    assert changes
    outcome.results = testing.scratch_results()
    head = pinned.subject(changes.new, proposal.commit)
    outcome.report = testing.run_on_both(config, pinned.subject(), head, outcome.results)
    blame.add_suspects(outcome.report, pinned.upstream, changes, pinned.tree)
    if emitted := testing.emitted_operators(outcome.results):
        _write_body(pinned, outcome, changes.with_lowerings(emitted))
    proposal.triage = outcome.report.to_json()


def _retreat(pinned: Pinned, config: Config, outcome: Outcome) -> tuple[str, list[str]] | None:
    """The last good state and what blocks the rest, if a bisect finds them."""
    from bot.bump.bisection import Bisection

    report, changes, commit = outcome.report, outcome.changes, outcome.proposal.commit
    if not (report and changes and commit and outcome.results) or report.verdict != "fail":
        return None
    if not changes.commits:
        return None
    head = Pinned.read(pinned.checkout, commit, pinned.dependency, pinned.upstream.url)
    answer = Bisection(head, config, changes, report, outcome.results).run()
    outcome.proposal.triage = report.to_json()
    return (answer.last_good, list(answer.culprits)) if answer.last_good else None


def _publish(publisher: Publisher, config: Config, outcome: Outcome) -> None:
    from bot.bump.comment import comment_on, withdraw_verdict

    outcome.pull, head = publisher.publish(outcome.proposal)
    if outcome.report:
        comment_on(publisher.github, config, outcome.pull, head, outcome.report)
    elif publisher.open_pull:
        withdraw_verdict(publisher.github, config, outcome.pull, head)

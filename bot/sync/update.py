"""The steps from a chosen target to a branch, a verdict and a pull request."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from bot.bump import branch, prepare
from bot.bump.pinned import Pinned
from bot.bump.proposal import Proposal, load
from bot.bump.publish import Held, Publisher
from bot.bump.trailers import latest_bump
from bot.config import Config
from bot.git.checkout import Checkout
from bot.git.origin import Origin
from bot.pins import move_pins
from bot.render import changelog
from bot.render.json_report import report_from_json, report_to_json
from bot.sync.request import Outcome, Request
from bot.upstream.changes import Changes, compare
from pipelines.errors import UserError
from pipelines.revision import Revision


@dataclass(frozen=True)
class Retreat:
    """The target failed, and this is the last good state before it."""

    to: str
    blocked_by: list[str]


def update(
    pinned: Pinned, config: Config, request: Request, target: Revision, origin: Origin | None
) -> Outcome | Retreat:
    checkout, dependency = pinned.checkout, pinned.dependency
    publisher = Publisher(checkout, config, dependency, origin) if origin else None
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
                return back
            if publisher:
                publisher.look_again()
        if publisher:
            outcome.pull = publisher.publish(outcome.proposal, outcome.report)
    except Held as held:
        pull = publisher.open_pull if publisher else None
        return Outcome("held", replace(outcome.proposal, commit=None), str(held), pull)
    branch.write_local_branch(checkout, outcome.proposal)
    return outcome


def publish_prepared(checkout: Checkout, config: Config, name: str, folder: Path) -> Outcome:

    dependency, proposal = config.dependency_named(name), load(checkout, folder)
    if proposal.dependency != name:
        raise UserError(f"{folder} holds a bump of {proposal.dependency}, not of {name}.")
    publisher = Publisher(checkout, config, dependency, Origin.read(checkout, proposal.branch))
    if proposal.commit is None:
        if proposal.old != proposal.new:
            return Outcome("held", proposal, "Prepare held this update back.")
        return Outcome("up-to-date", proposal, pull=publisher.close_if_overtaken(proposal))
    report = report_from_json(proposal.triage) if proposal.triage else None
    try:
        return Outcome("updated", proposal, pull=publisher.publish(proposal, report), report=report)
    except Held as held:
        return Outcome("held", proposal, str(held), publisher.open_pull)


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
    proposal.triage = report_to_json(outcome.report)


def _retreat(pinned: Pinned, config: Config, outcome: Outcome) -> Retreat | None:
    from bot.bisect.bisection import Bisection

    report, changes, commit = outcome.report, outcome.changes, outcome.proposal.commit
    if not (report and changes and commit and outcome.results) or report.verdict != "fail":
        return None
    if not changes.commits:
        return None
    head = Pinned.read(pinned.checkout, commit, pinned.dependency, pinned.upstream.url)
    answer = Bisection(head, config, changes, report, outcome.results).run()
    outcome.proposal.triage = report_to_json(report)
    return Retreat(answer.last_good, list(answer.culprits)) if answer.last_good else None

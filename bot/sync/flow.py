"""One bump. Most end at "up to date", so whatever comes after that is imported late."""

from __future__ import annotations

from dataclasses import replace

from bot.bump.pinned import Pinned
from bot.bump.proposal import Proposal
from bot.config import Config
from bot.git.branches import BRANCH_PREFIX
from bot.git.checkout import Checkout
from bot.git.origin import Origin
from bot.sync.request import Outcome, Request
from pipelines.progress import note


def bump(checkout: Checkout, config: Config, request: Request) -> Outcome:
    dependency, base = config.dependency_named(request.dependency), checkout.tree().commit
    origin = Origin.read(checkout, BRANCH_PREFIX + dependency.name) if request.publish else None
    if origin and origin.tip != base:  # never publish work that its author has not pushed
        base = origin.tip
        note(f"Starting from origin/{origin.main} ({base[:10]}), not from HEAD.")
    pinned = Pinned.read(checkout, base, dependency, request.upstream)
    target = pinned.resolve(request.to) if request.to else pinned.newest()
    if target is None or (request.to and pinned.is_at(target)):
        pin, closed = pinned.current.name, None
        proposal = Proposal(dependency.name, base, pin, pin, requested=bool(request.to))
        if origin and origin.branch(proposal.branch):
            from bot.bump.publish import Publisher

            closed = Publisher(checkout, config, dependency, origin).close_if_overtaken(proposal)
        return Outcome("up-to-date", proposal, pull=closed)

    from bot.sync.update import Retreat, update

    outcome = update(pinned, config, request, target, origin)
    if isinstance(outcome, Retreat):
        return bump(
            checkout, config, replace(request, to=outcome.to, blocked_by=outcome.blocked_by)
        )
    return outcome

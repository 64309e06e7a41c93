"""The bump's branch, in this clone. People's commits on it are never overwritten."""

from __future__ import annotations

from bot.bump.proposal import Proposal
from bot.git.authors import has_peoples_commits
from bot.git.checkout import Checkout


def why_local_branch_stays(checkout: Checkout, proposal: Proposal) -> str | None:
    ref = f"refs/heads/{proposal.branch}"
    tip = checkout.git.commit_of(ref)
    if tip is None or tip == proposal.commit:
        return None
    if has_peoples_commits(checkout, tip, proposal.base):
        return (
            f"The branch {proposal.branch} has commits that are not the bot's. Merge it, or rename "
            "or delete it so that the bot can start again."
        )
    if checkout.git.is_in_use(proposal.branch):
        return (
            f"The branch {proposal.branch} is checked out, or is being rebased or bisected. "
            "Finish there, switch to another branch, and run again."
        )
    return None


def write_local_branch(checkout: Checkout, proposal: Proposal) -> None:
    ref = f"refs/heads/{proposal.branch}"
    tip = checkout.git.commit_of(ref)
    if proposal.commit and not why_local_branch_stays(checkout, proposal):
        checkout.git.run("update-ref", "-m", proposal.title, ref, proposal.commit, tip or "")

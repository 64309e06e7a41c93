"""The bump's branch, here and on origin. People's commits on it are never overwritten."""

from __future__ import annotations

from dataclasses import dataclass

from bot.bump.proposal import Proposal
from bot.bump.trailers import made_by_bot
from bot.git.checkout import Checkout
from pipelines.errors import UserError


@dataclass(frozen=True)
class Origin:
    base_branch: str
    base: str
    #: Where the bump's branch is, if it exists.
    tip: str | None


def read_origin(checkout: Checkout, branch: str) -> Origin:
    """Origin's default branch and ours, with their commits fetched."""
    if not checkout.origin_url:
        raise UserError("This repository has no `origin` to push to. Add one, or pass --local.")
    here = checkout.git.attempt("symbolic-ref", "-q", "HEAD") or "HEAD"
    listing = checkout.remote(
        "ls-remote", "--symref", "origin", "HEAD", here, f"refs/heads/{branch}"
    )
    refs, default = {}, here
    for value, name in (row.split("\t") for row in listing.splitlines()):
        if not value.startswith("ref: "):
            refs[name] = value
        elif name == "HEAD":
            default = value.removeprefix("ref: ")
    base, tip = refs.get("HEAD") or refs.get(here), refs.get(f"refs/heads/{branch}")
    if base is None or default == "HEAD":
        raise UserError("origin has no default branch yet. Push yours, or pass --local.")
    if missing := [
        commit for commit in (base, tip) if commit and not checkout.git.commit_of(commit)
    ]:
        checkout.fetch(*missing)
    return Origin(default.removeprefix("refs/heads/"), base, tip)


def why_local_branch_stays(checkout: Checkout, proposal: Proposal) -> str | None:
    ref = f"refs/heads/{proposal.branch}"
    tip = checkout.git.commit_of(ref)
    if tip is None or tip == proposal.commit:
        return None
    if not made_by_bot(checkout, tip) and not checkout.git.is_ancestor(tip, proposal.base):
        return (
            f"The branch {proposal.branch} has commits that are not the bot's. Merge it, or rename "
            "or delete it so that the bot can start again."
        )
    if f"branch {ref}" in checkout.git.run("worktree", "list", "--porcelain").splitlines():
        return f"The branch {proposal.branch} is checked out. Switch to another, and run again."
    return None


def reuse_existing(checkout: Checkout, commit: str, *candidates: str | None) -> str:
    """An earlier commit that differs from this one only in its dates, so that reruns are idle."""

    def content(name: str) -> str | None:
        layout = "--format=%T %P %ae %ce %B"
        return checkout.git.attempt("rev-list", "-1", "--no-commit-header", layout, name, "--")

    wanted = content(commit)
    same = next((name for name in candidates if name and content(name) == wanted), None)
    return (same and checkout.git.commit_of(same)) or commit


def write_local_branch(checkout: Checkout, proposal: Proposal) -> None:
    ref = f"refs/heads/{proposal.branch}"
    tip = checkout.git.commit_of(ref)
    if proposal.commit and not why_local_branch_stays(checkout, proposal):
        checkout.git.run("update-ref", "-m", proposal.title, ref, proposal.commit, tip or "")

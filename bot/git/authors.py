"""Tells the bot's commits from people's, which it never overwrites."""

from __future__ import annotations

import re

from bot.git.checkout import BOT_EMAIL, Checkout

# What GitHub signs has the token's App for its author, and GitHub for its committer.
_SIGNED_FOR_AN_APP = re.compile(r"\S+\[bot\]@users\.noreply\.\S+ noreply@\S+")
_OWN_TRAILER = re.compile(r"^Bot-(Dependency|Repair|Release): ", re.MULTILINE)


def has_peoples_commits(checkout: Checkout, tip: str, main: str) -> bool:
    """Whether replacing the branch at `tip` would lose a person's work that `main` lacks."""
    # The bot never builds on a person's commit, so the newest commit with work in it decides.
    while not made_by_bot(checkout, tip):
        if checkout.git.is_ancestor(tip, main):
            return False
        if not _only_merges_main(checkout, tip, main):
            return True
        tip = checkout.git.run("rev-parse", f"{tip}^")
    return False


def made_by_bot(checkout: Checkout, commit: str) -> bool:
    """Whether the bot is its author and its committer. Amending or rebasing changes the latter."""
    made = checkout.git.read_commit(commit)
    if _SIGNED_FOR_AN_APP.fullmatch(f"{made.author.email} {made.committer.email}"):
        return bool(_OWN_TRAILER.search(str(made.message)))
    return made.author.email == made.committer.email == BOT_EMAIL


def _only_merges_main(checkout: Checkout, commit: str, main: str) -> bool:
    """Whether it is what "Update branch" makes: a merge of main with no edit of its own."""
    git = checkout.git
    tree, *parents = git.run("rev-parse", f"{commit}^{{tree}}", f"{commit}^@").split()
    if len(parents) != 2 or not git.is_ancestor(parents[1], main):
        return False
    return git.attempt("merge-tree", "--write-tree", *parents) == tree

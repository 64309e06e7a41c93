"""Tells the bot's commits from people's, which it never overwrites."""

from __future__ import annotations

from bot.git.checkout import BOT_EMAIL, Checkout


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
    people = checkout.git.run("rev-list", "-1", "--no-commit-header", "--format=%ae %ce", commit)
    return people == f"{BOT_EMAIL} {BOT_EMAIL}"


def _only_merges_main(checkout: Checkout, commit: str, main: str) -> bool:
    """Whether it is what "Update branch" makes: a merge of main with no edit of its own."""
    git = checkout.git
    tree, *parents = git.run("rev-parse", f"{commit}^{{tree}}", f"{commit}^@").split()
    if len(parents) != 2 or not git.is_ancestor(parents[1], main):
        return False
    return git.attempt("merge-tree", "--write-tree", *parents) == tree

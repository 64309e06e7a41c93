"""Has GitHub make the bot's commits again, so that they carry its signature."""

from __future__ import annotations

from bot.git.checkout import Checkout
from bot.git.log import Commit
from bot.github.client import GitHub
from pipelines.progress import note


def signed_by_github(github: GitHub, checkout: Checkout, tip: str, main: str) -> str:
    """A verified copy of the commits from `main` to `tip`, fetched. `tip` if GitHub makes none."""
    commits = Commit.read(checkout.git, tip, f"^{main}")[::-1]
    # This hands GitHub the trees. The ref is no branch, so it starts no workflow.
    carrier = f"refs/bot/unsigned/{commits[-1].tree}"
    checkout.remote("push", "-q", "--no-follow-tags", "origin", f"+{tip}:{carrier}")
    try:
        parent = commits[0].parents[0]
        for commit in commits:
            message = checkout.git.run("show", "-s", "--format=%B", commit.sha)
            if not (signed := github.commits.create_signed(message, commit.tree, parent)):
                note("warning: GitHub signs commits only for an App or GITHUB_TOKEN, not a person.")
                return tip
            parent = signed
        checkout.fetch(parent)
        return parent
    finally:
        checkout.remote("push", "-q", "origin", f":{carrier}")

"""`bot promote`: advance viable/strict."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bot.cli.common import emit, json_option
from bot.git.checkout import Checkout

if TYPE_CHECKING:
    from bot.release.promote import Promotion

_MOST_SHOWN = 10


@click.command()
@click.option("--dry-run", is_flag=True, help="Say where it would go, and push nothing.")
@json_option
def promote(dry_run: bool) -> None:
    """Fast-forward viable/strict to the newest commit of the default branch whose required jobs
    all ran and passed."""
    from bot.ci.policy import Policies
    from bot.github import connect
    from bot.release.promote import promote as advance

    checkout = Checkout.here()
    github = connect(checkout)
    result = advance(checkout, Policies(github).default.config, github, dry_run=dry_run)
    emit(lambda: _json(result), lambda: _text(result))


def _json(result: Promotion) -> dict[str, object]:
    passed_over = [
        {"commit": commit, "reasons": [obstacle.text for obstacle in obstacles]}
        for commit, obstacles in result.passed_over.items()
    ]
    moved = {"branch": result.branch, "from": result.old, "to": result.new}
    return {"status": result.status, **moved, "passed_over": passed_over}


def _text(result: Promotion) -> str:
    from bot.ci.main_commits import advice, describe

    branch, new = result.branch, (result.new or "")[:10]
    headline = {
        "promoted": f"Moved {branch} to {new}.",
        "would-promote": f"Would move {branch} to {new}.",
        "up-to-date": f"{branch} is at the newest commit, {new}.",
        "waiting": f"{branch} stays at {new}."
        if new
        else f"No commit is green enough for {branch}.",
    }[result.status]
    shown = list(result.passed_over.items())[:_MOST_SHOWN]
    lines = [f"  {commit[:10]}  {describe(obstacles)}" for commit, obstacles in shown]
    if more := len(result.passed_over) - len(shown):
        lines.append(f"  and {more} more")
    hint = advice([obstacle for _, obstacles in shown for obstacle in obstacles])
    return "\n".join([headline, *(["Not green:", *lines] if lines else [])]) + hint

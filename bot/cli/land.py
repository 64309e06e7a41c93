"""`bot land`: merge a pull request whose verdict is pass."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from bot.cli.common import emit, json_option
from pipelines.errors import UserError

if TYPE_CHECKING:
    from bot.events.land import Landing


@click.command()
@click.argument("number", type=click.IntRange(min=1), required=False)
@click.option("--pr", type=click.IntRange(min=1), metavar="N", help="The same as NUMBER.")
@click.option("--commit", metavar="SHA", help="Merge only if this is still its head.")
@click.option("--dry-run", is_flag=True, help="Say whether it would be merged, and write nothing.")
@json_option
def land(number: int | None, pr: int | None, commit: str | None, dry_run: bool) -> None:
    """Judge pull request NUMBER afresh, and merge that very commit if the verdict is pass.

    With no NUMBER, do so for each open update whose dependency has auto_merge on.
    """
    if number and pr:
        raise click.UsageError("Give NUMBER or --pr, not both.")
    number = number or pr
    if commit is not None and not (number and re.fullmatch(r"[0-9a-fA-F]{7,64}", commit)):
        raise click.UsageError("--commit takes 7 or more digits of a commit id, and needs NUMBER.")
    if number:
        landing = _land_one(number, commit and commit.lower(), dry_run)
        if landing.status in ("waiting", "held"):
            raise UserError(landing.message)
        emit(lambda: _json(landing), lambda: landing.message)
        return
    landings = _land_bumps(dry_run)
    emit(
        lambda: {"pull_requests": list(map(_json, landings))},
        lambda: (
            "\n".join(landing.message for landing in landings)
            or "No open update has auto_merge on. To merge a pull request, give its number."
        ),
    )


def _land_one(number: int, commit: str | None, dry_run: bool) -> Landing:
    from bot.ci.pull_request import get_pull
    from bot.events import land
    from bot.events.context import Repository

    repository = Repository.here()
    pull = get_pull(repository.github, number)
    if pull.merged and pull.merge_sha:
        return land.finish(repository, pull, pull.merge_sha, dry_run=dry_run)
    triaged = repository.triage(number, publish=pull.is_open and not dry_run)
    return land.land(repository, triaged, expected=commit, dry_run=dry_run)


def _land_bumps(dry_run: bool) -> list[Landing]:
    from bot.events.context import Repository
    from bot.events.follow_up import land_bumps

    return land_bumps(Repository.here(), dry_run=dry_run)


def _json(landing: Landing) -> dict[str, object]:
    return {
        "status": landing.status,
        "pull_request": landing.pull.number,
        "head": landing.pull.head_sha,
        "commit": landing.commit,
        "reason": landing.reason,
    }

"""`bot release`: propose the next release, or publish the one that was merged."""

from __future__ import annotations

from pathlib import Path

import click

from bot.cli.common import emit, json_option
from bot.config import load_config
from bot.git.checkout import Checkout
from pipelines.errors import UserError
from pipelines.progress import note

_PRE = {"alpha": "a", "beta": "b", "rc": "rc"}


@click.command()
@click.option("--version", metavar="VERSION", help="Use this version, whatever the changes say.")
@click.option("--pre", type=click.Choice(list(_PRE)), help="Make it a pre-release.")
@click.option("--local", is_flag=True, help="Commit, build and tag here, without GitHub.")
@click.option("--dry-run", is_flag=True, help="Show the version and notes, and change nothing.")
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the sdist and wheel go.  [default: dist]",
)
@json_option
def release(
    version: str | None, pre: str | None, local: bool, dry_run: bool, out: Path | None
) -> None:
    """Keep the release pull request current. Once it is merged and green, build, tag and publish.

    After an interruption, run it again: it finishes the same release.
    """
    from bot.ci.policy import Policies
    from bot.github import connect, has_token
    from bot.release.local import release_locally
    from bot.release.on_github import release_on_github
    from bot.release.versions import Request

    if version and pre:
        raise UserError("Give --version or --pre, not both. A version can say it: 1.2.0rc1.")
    request, checkout = Request.parse(_PRE[pre] if pre else version or ""), Checkout.here()
    out = (out or checkout.root / "dist").absolute()
    if local:
        result = release_locally(
            checkout, load_config(checkout.root), request, out, dry_run=dry_run
        )
    elif has_token():
        github = connect(checkout)
        config = Policies(github).default.config
        result = release_on_github(checkout, config, github, request, out, dry_run=dry_run)
    elif dry_run:
        note("With no GitHub token, this reads the checked-out commit and sees no labels.")
        result = release_locally(checkout, load_config(checkout.root), request, out, dry_run=True)
    else:
        raise UserError("Set GITHUB_TOKEN to release on GitHub, or pass --local or --dry-run.")
    details = "\n".join(map(str, filter(None, [result.message, result.url, *result.files])))
    emit(result.to_json, lambda: f"{details}\n\n{result.notes}".strip())

"""`bot bisect`: name the upstream commit behind each new failure."""

from __future__ import annotations

from pathlib import Path

import click

from bot.bisect import answer, culprit
from bot.bisect.bisection import DEFAULT_BUDGET_MINUTES
from bot.cli.bisect_output import bisect_json, bisect_text
from bot.cli.common import emit, json_option, verbose_option
from bot.config import load_config
from bot.git.checkout import Checkout
from bot.github import connect, has_token
from bot.sync import flow
from bot.sync.request import Request

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--commit", metavar="REF", help="The bump to look into. Default: the bot's branch.")
@click.option("--to", metavar="REF", help="Look between HEAD's pin and this instead.")
@click.option("--upstream", metavar="URL", help="Any git URL or path.")
@click.option("--dependency", metavar="NAME", default="onnx", help="Another configured dependency.")
@click.option(
    "--budget",
    type=click.FloatRange(min=0),
    metavar="MINUTES",
    default=DEFAULT_BUDGET_MINUTES,
    show_default=True,
    help="Start no new step after this long. The next run carries on.",
)
@click.option("--retreat", is_flag=True, help="Then move the bump back to the last good state.")
@click.option("--local", is_flag=True, help="Leave GitHub alone; implied with no token.")
@click.option("--out", type=_FILE, metavar="FILE", help="Like --local, and save the answer.")
@click.option("--publish", type=_FILE, metavar="FILE", help="Only publish what --out saved.")
@verbose_option
@json_option
def bisect(
    commit: str | None,
    to: str | None,
    upstream: str | None,
    dependency: str,
    budget: float,
    retreat: bool,
    local: bool,
    out: Path | None,
    publish: Path | None,
) -> None:
    """Run a bump's new failures at upstream commits until each has its culprit."""
    if commit and to:
        raise click.UsageError("Give --commit or --to, not both.")
    if publish and (commit or to or retreat or local or out):
        raise click.UsageError("--publish runs nothing, so it takes no other option.")
    checkout = Checkout.here()
    config = load_config(checkout.root)
    github = connect(checkout) if publish or (has_token() and not local and not out) else None
    if publish:
        found, plan = answer.load(publish), None
    else:
        wanted = config.dependency_named(dependency)
        update = culprit.find_update(checkout, wanted, upstream, commit, to)
        found, plan = culprit.find_culprits(config, update, budget), update.plan
    if out:
        answer.save(found, out)
    pull = culprit.publish(github, config, found, plan) if github else None
    retreated = None
    if retreat and (good := found.answer.last_good):
        blockers = list(found.answer.culprits)
        old = found.old if plan and plan.base.why else None
        request = Request(dependency, good, upstream, bool(github), blocked_by=blockers, old=old)
        retreated = flow.bump(checkout, config, request)
    emit(lambda: bisect_json(found, pull, retreated), lambda: bisect_text(found, pull, retreated))

"""`bot event`: answer the GitHub event that started this workflow."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from bot.cli.common import emit, json_option
from bot.config import load_config
from bot.events.payload import Event, add_to_summary, set_outputs
from bot.git.checkout import Checkout
from bot.text import escape
from pipelines.errors import UserError


@click.command()
@click.option(
    "--name", envvar="GITHUB_EVENT_NAME", metavar="EVENT", help="Default: $GITHUB_EVENT_NAME."
)
@click.option(
    "--payload",
    envvar="GITHUB_EVENT_PATH",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The event as JSON. Default: $GITHUB_EVENT_PATH.",
)
@click.option("--plan", is_flag=True, help="Only say which jobs it asks for. Needs no token.")
@click.option("--setup", is_flag=True, help="Only install the project's requirements.")
@json_option
def event(name: str | None, payload: Path | None, plan: bool, setup: bool) -> None:
    """Obey a /bot command, triage a finished run, or do whatever is due.

    The workflows that `bot init` writes call this. On a schedule it looks after open and merged
    pull requests and stuck pins; `bot event --name schedule` does that by hand.
    """
    if setup:
        from bot.events.requirements import install_requirements

        checkout = Checkout.here()
        install_requirements(checkout, load_config(checkout.root))
        return
    if not name:
        raise UserError("This runs in a GitHub workflow. Elsewhere, give --name and --payload.")
    happened = Event.read(name, payload) if payload else Event(name, {})
    if plan:
        _plan(happened)
        return
    from bot.events.events import answer

    done = answer(happened)
    emit(lambda: {"event": name, "done": done}, lambda: "\n".join(done) or "Nothing is due.")


def _plan(happened: Event) -> None:
    from bot.events.plan import plan_for

    checkout = Checkout.here()
    plan = plan_for(happened, checkout, load_config(checkout.root))
    set_outputs(asdict(plan))
    if happened.name in ("pull_request", "push"):
        add_to_summary("\n\n".join(map(escape, plan.notes)))
    names = ", ".join(str(job["name"]) for job in plan.jobs) or "none"
    emit(lambda: asdict(plan), lambda: "\n".join([f"Jobs: {names}", *plan.notes]))

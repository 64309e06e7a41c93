"""`bot triage`: tell new failures from those already at the base."""

from __future__ import annotations

from pathlib import Path

import click

from bot.cli.common import emit, exit_for, json_option, nearest_config
from bot.report.terminal import render_terminal
from bot.triage.local import triage_folders

_RESULTS = click.Path(path_type=Path)


@click.command()
@click.option("--head", type=_RESULTS, metavar="DIR", required=True, help="The results to judge.")
@click.option("--base", type=_RESULTS, metavar="DIR", help="The results to compare them with.")
@click.option("--bump", is_flag=True, help="Tests must not vanish or start to skip.")
@json_option
def triage(head: Path, base: Path | None, bump: bool) -> None:
    """Tell new failures from those already at the base."""
    report = triage_folders(head, base, config=nearest_config(), bump=bump)
    emit(report.to_json, lambda: render_terminal(report))
    exit_for(report.verdict)

"""`bot test`: run the configured jobs into a results folder."""

from __future__ import annotations

from pathlib import Path

import click

from bot.cli.common import (
    emit,
    exit_for,
    is_verbose,
    json_option,
    shard_option,
    upstream_option,
    verbose_option,
)
from bot.config import load_config
from bot.git.checkout import Checkout
from bot.render.json_report import report_to_json
from bot.render.terminal import report_rows
from bot.sync.run_tests import Selection, install_for_jobs, run_jobs_on_head
from bot.triage.reproduce import with_options


@click.command()
@click.option(
    "--onnx", "--to", "ref", metavar="REF", help="A commit, tag or version. Default: the pin."
)
@click.option("--job", "jobs", metavar="NAME", multiple=True, help="Default: every job.")
@click.option("--only", metavar="TEST", multiple=True, help="A test, as <classname>::<name>.")
@shard_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The results folder. Default: a new one in the cache.",
)
@click.option("--upstream", metavar="URL", help="Any git URL or path.")
@click.option(
    "--dependency", metavar="NAME", help="Whose pin is installed. Default: the job's, or onnx."
)
@click.option("--commit", metavar="REF", help="Test this commit or branch, and not HEAD.")
@click.option("--uncommitted", is_flag=True, help="Test the working tree, and not HEAD.")
@click.option("--install-only", is_flag=True, help="Install or build the pin, and run no job.")
@verbose_option
@json_option
def test(
    ref: str | None,
    jobs: tuple[str, ...],
    only: tuple[str, ...],
    shard: tuple[int, int] | None,
    out: Path | None,
    upstream: str | None,
    dependency: str | None,
    commit: str | None,
    uncommitted: bool,
    install_only: bool,
) -> None:
    """Run the jobs on a clean copy of HEAD, with the pinned ONNX installed."""
    if commit and uncommitted:
        raise click.UsageError("Give --commit or --uncommitted, not both.")
    checkout = Checkout.here()
    wanted = Selection(jobs, only, shard, dependency, ref, upstream, uncommitted, commit)
    if install_only:
        ready = install_for_jobs(checkout, load_config(checkout.root), wanted)
        emit(lambda: {"installed": ready}, lambda: f"In the cache: {', '.join(ready) or 'nothing'}")
        return
    report, folder = run_jobs_on_head(checkout, load_config(checkout.root), wanted, out)
    emit(
        lambda: {**report_to_json(report), "results": str(folder)},
        lambda: report_rows(
            with_options(report, *upstream_option()), verbose=is_verbose(), results=folder
        ),
    )
    exit_for(report.verdict)

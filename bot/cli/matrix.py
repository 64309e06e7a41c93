"""`bot matrix`: run the bundled op matrix."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

import click

from bot.bump.testing import scratch_results
from bot.ci.folders import triage_folders
from bot.cli.common import emit, exit_for, is_verbose, json_option, shard_option, verbose_option
from bot.render.json_report import report_to_json
from bot.render.terminal import report_rows
from bot.triage.report import Report
from pipelines.jobs.hooks.shared import OUTERMOST
from pipelines.opmatrix import REPORT_FILE, check_installed
from pipelines.opmatrix.launch import Outcome, Selection, run_as_job, run_into


@click.command()
@click.option("--full", is_flag=True, help="Every case, not just the quick tier.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", help="Default: cpu.")
@click.option("-k", "keywords", metavar="EXPR", help="Only the cases that match, as in pytest.")
@shard_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The results folder. Default: $BOT_RESULTS in a job, or else a new one in the cache.",
)
@verbose_option
@json_option
def matrix(
    full: bool, device: str, keywords: str | None, shard: tuple[int, int] | None, out: Path | None
) -> None:
    """Export each operator, check it with the installed ONNX, and compare it with PyTorch."""
    check_installed()
    selection = Selection(full, device, keywords, shard)
    results = os.environ.get("BOT_RESULTS")
    if results and (out is None or out.resolve() == Path(results).resolve()):
        outcome = run_into(Path(results), selection)
    else:
        outcome = run_as_job(out or scratch_results(), selection)
    report, folder = _report(outcome, selection), outcome.folder
    emit(
        lambda: {**report_to_json(report), "results": str(folder)},
        lambda: report_rows(report, verbose=is_verbose(), results=folder),
    )
    if os.environ.get(OUTERMOST) and not outcome.status:
        return  # in a job, whose runner has recorded any failures and lets it carry on
    exit_for(report.verdict)


def _report(outcome: Outcome, selection: Selection) -> Report:
    # The file and not its folder, which would lack the other shards or hold a job's other reports.
    report = triage_folders(outcome.folder / REPORT_FILE)
    report.bundled_only = True
    report.notes += outcome.notes
    for failure in report.failures:
        case = failure.test.partition("[")[2].removesuffix("]")
        failure.reproduce = replace(selection, keywords=f"[{case}]", shard=None).command
    return report

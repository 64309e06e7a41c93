"""`bot explain`: why did this job fail?"""

from __future__ import annotations

from pathlib import Path

import click

from bot.cli.common import emit, is_verbose, json_option, nearest_config, verbose_option
from bot.render.screen import Row
from bot.text import plural
from pipelines.results.logs import Cause, explain_log

_EXCERPTS, _LISTED = 3, 200
_LOG = click.Path(path_type=Path)


@click.command()
@click.argument("log", type=_LOG)
@click.option(
    "--green",
    type=_LOG,
    metavar="LOG",
    help="A passing log of the same job. Lines that it also has are not blamed.",
)
@verbose_option
@json_option
def explain(log: Path, green: Path | None) -> None:
    """Say why a job failed, from its log (plain or gzip).

    Lists every failed test with its error, or the line that stopped the job, most likely first.
    """
    causes = explain_log(log, green=green, patterns=nearest_config().triage.error_patterns)
    emit(
        lambda: {"causes": [{key: getattr(one, key) for key in Cause.__slots__} for one in causes]},
        lambda: _describe(causes, is_verbose()) or f"No failure found in {log}.",
    )


def _describe(causes: list[Cause], verbose: bool) -> list[Row]:
    tests = sum(cause.test is not None for cause in causes)
    shown = causes if verbose else causes[:_LISTED]
    rows = [Row(plural(tests, "failed test"), "fail"), Row()] if tests else []
    for index, cause in enumerate(shown):
        rows.append(Row(f"line {cause.line}, {cause.kind}: {cause.test or cause.text}", "name"))
        if cause.error:
            rows.append(Row(cause.error, "error", "  "))
        if (verbose or index < _EXCERPTS) and "\n" in cause.context:
            rows += [*(Row(line, "quiet", "    | ") for line in cause.context.split("\n")), Row()]
    if more := len(causes) - len(shown):
        rows.append(Row(f"... and {more:,} more; --verbose has them", "quiet"))
    return rows[:-1] if rows[-1:] == [Row()] else rows

"""`bot explain`: why did this job fail?"""

from __future__ import annotations

import textwrap
from pathlib import Path

import click

from bot.cli.common import emit, json_option, nearest_config
from pipelines.results.logs import Cause, explain_log

_EXCERPTS = 5
_LOG = click.Path(path_type=Path)


@click.command()
@click.argument("log", type=_LOG)
@click.option(
    "--green",
    type=_LOG,
    metavar="LOG",
    help="A passing log of the same job. Lines that it also has are not blamed.",
)
@json_option
def explain(log: Path, green: Path | None) -> None:
    """Say why a job failed, from its log (plain or gzip).

    Lists every failed test with its error, or the line that stopped the job, most likely first.
    """
    causes = explain_log(log, green=green, patterns=nearest_config().triage.error_patterns)
    emit(
        lambda: {"causes": [{key: getattr(one, key) for key in Cause.__slots__} for one in causes]},
        lambda: _describe(causes) or f"No failure found in {log}.",
    )


def _describe(causes: list[Cause]) -> str:
    tests = sum(cause.test is not None for cause in causes)
    parts = [f"{tests:,} failed test{'s' * (tests > 1)}\n"] if tests else []
    for index, cause in enumerate(causes):
        parts.append(f"line {cause.line}, {cause.kind}: {cause.test or cause.text}")
        if cause.error:
            parts.append(f"  {cause.error}")
        if index < _EXCERPTS and "\n" in cause.context:
            parts.append(textwrap.indent(cause.context, "    | ") + "\n")
    return "\n".join(parts).rstrip()

"""Hands the coverage reports of both sides to the arithmetic."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import chain
from pathlib import Path

from bot.triage.report import Report
from pipelines.results.coverage import compare_coverage
from pipelines.results.model import Results

_NO_JOB = "the run"


def has_coverage(*sides: Results | None) -> bool:
    return any(map(_uploads, sides))


def add_coverage(
    report: Report,
    head: Results,
    base: Results | None,
    files: Collection[str] | None = None,
    added: Mapping[str, Collection[int]] | None = None,
) -> None:
    """`files` are the repository's paths, and `added` the lines that the diff adds to them."""
    without = set()
    if base and not base.coverage:
        without = {key for key, job in base.jobs.items() if job.succeeded and not job.coverage}
    unfinished = [job.name for key, job in head.jobs.items() if job.gaps and key not in without]
    # A base that is still running would show a rise that is not there.
    if base and any(job.gaps for job in base.jobs.values()):
        base = None
    after, before = _uploads(head), _uploads(base)
    if base and bool(head.coverage) != bool(base.coverage):  # only one side names its jobs
        after, before = ({_NO_JOB: list(chain(*side.values()))} for side in (after, before))
    report.coverage = compare_coverage(after, before, files=files, added=added, pending=unfinished)


def _uploads(results: Results | None) -> dict[str, list[Path]]:
    uploads: dict[str, list[Path]] = {}
    if results:
        for (name, _), job in results.jobs.items():
            uploads.setdefault(name, []).extend(job.coverage)
        uploads.setdefault(_NO_JOB, []).extend(results.coverage)
    return {name: paths for name, paths in uploads.items() if paths}

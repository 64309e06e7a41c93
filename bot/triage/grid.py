"""The op matrix's results, by operator and by dtype and device."""

from __future__ import annotations

import re

from bot.triage.report import Counts
from pipelines.results.model import Results, all_of

_MARK = "::test_op["
_CASE = re.compile(r"::test_op\[(?P<op>.+)-(?P<dtype>\w+)-opset\w+-(?P<device>\w+)-[^-]+\]$")
_MAX_COLUMNS = 64


def cell_of(test: str) -> tuple[str, str] | None:
    """The row and the column of a test of the op matrix."""
    case = _CASE.search(test) if len(test) < 500 else None
    return (case["op"], f"{case['dtype']} {case['device']}") if case else None


def matrix_grid(results: Results) -> dict[str, dict[str, Counts]]:
    jobs = results.jobs.values()
    failed = all_of(job.faults for job in jobs)
    passed = all_of(job.passed for job in jobs) - failed
    skipped = all_of(job.skipped for job in jobs) - failed - passed
    grid: dict[str, dict[str, Counts]] = {}
    columns: set[str] = set()
    for outcome, tests in (("failed", failed), ("passed", passed), ("skipped", skipped)):
        for test in tests:
            if _MARK in test and (place := cell_of(test)):
                operator, column = place
                columns.add(column)
                cell = grid.setdefault(operator, {}).setdefault(column, Counts())
                cell.total += 1
                vars(cell)[outcome] += 1
    if len(columns) > _MAX_COLUMNS:  # these are some other suite's tests
        return {}
    return {op: dict(sorted(cells.items())) for op, cells in sorted(grid.items())}

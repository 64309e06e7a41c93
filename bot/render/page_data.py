"""What the web page's script lists and searches. It draws only the part that is in view.

A list has groups, and a group has items: a cause has its failures, for example.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from bot.render import summary, todo
from bot.render.causes import Cause, Section, sections
from bot.render.excerpt import excerpt
from bot.triage.grid import cell_of
from bot.triage.report import Failure, Problem, Report
from pipelines.progress import without_controls

Data = dict[str, Any]
#: A longer traceback gets an excerpt above it.
_SHORT = 10


def web_address(url: str | None) -> str:
    """The address if it is safe to link to, or else nothing."""
    return url if url and url.startswith(("https://", "http://")) else ""


def page_data(report: Report) -> Data:
    found = sections(report)
    required = [problem for problem in todo.open_problems(report) if not problem.optional]
    optional = [problem for problem in todo.open_problems(report) if problem.optional]
    blocking = [_failures(section) for section in found if section.blocks]
    blocking.append(_problems("Incomplete results", required, blocks=True))
    others = [_failures(section) for section in found if not section.blocks]
    others.append(_problems(todo.OPTIONAL, optional))
    others.append(_problems(todo.UNDONE, todo.consequences(report)))
    others.append(_tests(report))
    return {
        "lists": [one for one in (*blocking, *others) if one["groups"]],
        "grid": _grid(report),
    }


def _texts(**fields: str) -> Data:
    return {key: without_controls(text) for key, text in fields.items() if text}


def _failures(section: Section) -> Data:
    groups = list(map(_cause, section.causes))
    return {"title": section.title, "blocks": section.blocks, "noun": "test", "groups": groups}


def _cause(cause: Cause) -> Data:
    suspects = [
        _texts(
            role=summary.suspect_role(suspect),
            commit=summary.short(suspect.sha),
            subject=suspect.subject,
            why=suspect.why,
            url=web_address(suspect.url),
        )
        for suspect in cause.suspects
    ]
    title = next(iter(excerpt(cause.first, 2)), "")
    return {**_texts(title=title), "suspects": suspects, "items": list(map(_item, cause.failures))}


def _item(failure: Failure) -> Data:
    item = _texts(
        name=summary.name_of(failure),
        jobs=", ".join(failure.jobs) if failure.test else "",
        says=failure.evidence,
        text=failure.details or failure.reason,
        gist="\n".join(excerpt(failure, _SHORT)) if failure.details.count("\n") > _SHORT else "",
        command=failure.reproduce,
        url=web_address(failure.url),
        link=f"Log, line {failure.log_line:,}" if failure.log_line else "",
    )
    if cell := cell_of(without_controls(failure.test)):
        item |= {"cell": " ".join(cell), "blocks": failure.blocks}
    return item


def _problems(title: str, problems: list[Problem], blocks: bool = False) -> Data:
    groups = [
        {
            **_texts(title=", ".join(lack.jobs[:6]) + lack.sentences),
            "items": [
                _texts(name=one.job or "All jobs", text=one.excerpt, url=web_address(one.url))
                for one in lack.problems
            ],
        }
        for lack in todo.lacks(problems)
    ]
    return {"title": title, "blocks": blocks, "noun": "job", "prose": True, "groups": groups}


def _tests(report: Report) -> Data:
    groups = [
        {"title": title, "items": [_texts(name=test.removeprefix("::")) for test in tests]}
        for title, tests in summary.test_lists(report)
    ]
    return {"title": "Changes to the tests", "noun": "test", "prose": True, "groups": groups}


def _grid(report: Report) -> Data:
    """The op matrix, with the rows that have new failures first, and then those with old ones."""
    new: dict[tuple[str, str], set[str]] = defaultdict(set)
    for failure in report.failures:
        if failure.blocks and (cell := cell_of(failure.test)):
            new[cell].add(failure.test)
    columns = sorted({column for cells in report.matrix.values() for column in cells})
    with_new = {operator for operator, _ in new}
    with_old = {op for op, cells in report.matrix.items() if any(c.failed for c in cells.values())}
    rows = [
        {
            "operator": without_controls(operator),
            "cells": {
                column: {**vars(counts), "blocking": len(new.get((operator, column), ()))}
                for column, counts in report.matrix[operator].items()
            },
        }
        for operator in sorted(
            report.matrix, key=lambda op: (op not in with_new, op not in with_old)
        )
    ]
    return {"columns": columns, "rows": rows, "blocking": "new" if report.base else "failed"}

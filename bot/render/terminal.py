"""The triage report as text for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from textwrap import indent

from bot.render import summary
from bot.render.coverage import coverage_summary
from bot.render.summary import Cause, Section, name_of, short
from bot.text import one_line, plural
from bot.triage.report import Report
from pipelines.progress import printable

_CAUSES = 20
_ITEMS = 10
_LINES = 16


def render_terminal(report: Report) -> str:
    return printable("\n\n".join(filter(None, _blocks(report))))


def _blocks(report: Report) -> Iterator[str]:
    yield one_line(summary.headline(report))
    sections = summary.sections(report)
    yield from (block for section in sections if section.blocks for block in _section(section))
    if report.problems:
        yield "\n".join(["Incomplete results", *_problems(report)])
    yield from (block for section in sections if not section.blocks for block in _section(section))
    if report.rebase:
        yield f"To pick up the fixes\n{indent(report.rebase, '  $ ')}"
    if report.stack:
        entries = [f"{'>' if e.current else ' '} #{e.number} {e.title}" for e in report.stack]
        yield "\n".join(
            ["Stack", *(f"  {entry[0]} {one_line(entry[1:])}" for entry in entries[::-1])]
        )
    for title, tests in summary.test_lists(report):
        yield "\n".join([title, *_listed([test.removeprefix("::") for test in tests], "  ")])
    if report.head.files:
        yield _table([["", *summary.COLUMNS], *summary.count_rows(report)], summary.volume(report))
    if report.coverage:
        yield one_line(f"Coverage: {coverage_summary(report.coverage)}")
    yield "\n".join(f"Note: {one_line(note, 1000)}" for note in report.notes)
    links = (f"{label}: {url}" for label, url in report.links.items())
    yield "\n".join(filter(None, map(one_line, (summary.compared(report), *links))))


def _listed(items: Sequence[str], margin: str) -> list[str]:
    more = [f"... and {len(items) - _ITEMS:,} more"] if items[_ITEMS:] else []
    return [margin + one_line(item, 300) for item in (*items[:_ITEMS], *more)]


def _section(section: Section) -> Iterator[str]:
    causes = [indent("\n".join(_cause(cause, section)), "  ") for cause in section.causes[:_CAUSES]]
    if left_out := len(section.causes) - len(causes):
        causes.append(f"  ... and {plural(left_out, 'more cause')}; --html FILE or --json has all")
    yield f"{section.title} ({section.size:,})\n" + ("\n\n" if section.blocks else "\n").join(
        causes
    )


def _cause(cause: Cause, section: Section) -> Iterator[str]:
    first, others = cause.first, cause.failures[1:]
    more = f" and {plural(len(others), 'more test')} with this cause" if others else ""
    jobs = f"  [{one_line(', '.join(cause.jobs), 200)}]" if first.test else ""
    yield f"{one_line(name_of(first), 300)}{more}{jobs}"
    yield f"  {one_line(first.evidence)}"
    error = summary.excerpt(first, _LINES) if section.blocks else one_line(first.reason, 200)
    yield indent(error, "  | ", lambda _: True)
    for suspect in cause.suspects:
        role = "Caused by (confirmed)" if suspect.confirmed else "Suspected"
        why = f" ({suspect.why})" if suspect.why else ""
        yield "  " + one_line(f"{role}: {short(suspect.sha)} {suspect.subject}{why}", 500)
        if suspect.url:
            yield f"    {one_line(suspect.url)}"
    if section.blocks and first.reproduce:
        yield f"  $ {first.reproduce}"
    if section.blocks and first.url:
        yield f"  {one_line(first.url)}"
    yield from _listed([f"also {name_of(other)}" for other in others], "  ")


def _problems(report: Report) -> Iterator[str]:
    alike = summary.alike(report.problems)
    for same in alike[:_CAUSES]:
        first = same[0]
        jobs = one_line(", ".join(problem.job for problem in same), 200)
        optional = " (optional)" if first.optional else ""
        yield f"  {jobs}{optional}{summary.joint(same)}{one_line(first.what, 1000)}"
        if first.excerpt:
            yield indent(summary.clipped(first.excerpt.splitlines()[-_LINES:]), "    | ")
    if alike[_CAUSES:]:
        yield f"  ... and {len(alike) - _CAUSES:,} more"


def _table(rows: list[list[str]], caption: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    return "\n".join([*lines, caption])

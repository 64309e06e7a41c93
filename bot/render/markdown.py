"""The triage report as a pull request comment."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.render import summary
from bot.render.coverage import coverage_section
from bot.render.summary import Cause, Section, name_of, short
from bot.text import BODY_LIMIT, code, details, escape, fenced, link, one_line, plural
from bot.triage.noise import without_noise
from bot.triage.report import Problem, Report, Suspect

#: Leaves room for the marker and the footer that publishing adds.
COMMENT_LIMIT = BODY_LIMIT - 1_536

#: GitHub drops a job summary of more than 1 MiB, and a character can take four bytes.
_SUMMARY_LIMIT = 200_000
_ICONS = {"pass": "✅", "fail": "❌", "incomplete": "⚠️"}
_MAX_COMMAND = 1_000


@dataclass(frozen=True)
class _Room:
    """How many causes get an excerpt, how long that is, and how long a list may be."""

    causes: int
    lines: int
    items: int


_ROOMS = (
    _Room(40, 24, 200),
    _Room(25, 16, 50),
    _Room(15, 12, 20),
    _Room(8, 8, 8),
    _Room(3, 6, 3),
    _Room(1, 4, 1),
)


def render_markdown(report: Report, limit: int = COMMENT_LIMIT) -> str:
    """The fullest form that has at most `limit` characters. Its first line is the verdict."""
    sections = summary.sections(report)
    icon = _ICONS["incomplete" if report.waits_for_stack else report.verdict]
    first = f"### {icon} {escape(summary.headline(report))}"
    for room in _ROOMS:
        text = "\n\n".join(filter(None, (first, *_blocks(report, sections, room))))
        if len(text) <= limit:
            return text
    return f"{first}\n\nThe details do not fit here. `bot triage --html FILE` writes them all."


def write_job_summary(report: Report) -> None:
    """Inside GitHub Actions, add the report to the job's page."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(render_markdown(report, _SUMMARY_LIMIT) + "\n")


def _blocks(report: Report, sections: list[Section], room: _Room) -> Iterator[str]:
    for section in sections:
        if section.blocks:
            yield from _open_section(section, room)
    if required := [problem for problem in report.problems if not problem.optional]:
        yield "#### Incomplete results"
        yield from _problems(required, room)
    for section in sections:
        if not section.blocks:
            lines = [_cause_line(cause, room) for cause in section.causes[: room.items]]
            body = _bullets(lines, len(section.causes), "cause")
            yield details(f"{section.title} ({section.size:,})", body)
    if optional := [problem for problem in report.problems if problem.optional]:
        yield details(
            "Optional jobs with incomplete results", "\n\n".join(_problems(optional, room))
        )
    if report.rebase:
        yield f"To pick up the fixes:\n\n{fenced(report.rebase[:_MAX_COMMAND], 'sh')}"
    if report.stack:
        yield _stack(report, room)
    if report.head.files:
        yield _test_results(report, room)
    yield coverage_section(report.coverage, blob_url=report.blob_url, max_files=min(20, room.items))
    notes = [escape(note, 500) for note in report.notes[: room.items]]
    yield _bullets(notes, len(report.notes), "note")
    yield _footer(report)


def _bullets(lines: Sequence[str], total: int, noun: str) -> str:
    left_out = total - len(lines)
    more = [f"… and {plural(left_out, f'more {noun}')}, in the HTML report"] if left_out else []
    return "\n".join(f"- {line}" for line in (*lines, *more))


def _names(names: Sequence[str], most: int) -> str:
    shown = ", ".join(code(name.removeprefix("::"), 200) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if names[most:] else "")


def _where(cause: Cause) -> str:
    first = cause.first
    label = f"job log, line {first.log_line:,}" if first.log_line else "job log"
    place = f" ({link(label, first.url)})" if first.url else ""
    return _names(cause.jobs, 4) + place


def _open_section(section: Section, room: _Room) -> Iterator[str]:
    shared = len(section.causes) < section.size
    causes = f", {plural(len(section.causes), 'cause')}" if shared else ""
    yield f"#### {section.title} ({section.size:,}{causes})"
    for cause in section.causes[: room.causes]:
        yield from _cause_in_full(cause, room)
    if rest := section.causes[room.causes :]:
        lines = [_cause_line(cause, room) for cause in rest[: room.items]]
        yield details(plural(len(rest), "more cause"), _bullets(lines, len(rest), "cause"))


def _cause_in_full(cause: Cause, room: _Room) -> Iterator[str]:
    first, others = cause.first, cause.failures[1:]
    title = f"**{code(name_of(first), 300)}**" if first.test else "**A failure**"
    more = f" and {plural(len(others), 'more test')} with this cause" if others else ""
    yield f"{title}{more} in {_where(cause)}. {escape(first.evidence, 400)}"
    yield fenced(summary.excerpt(first, room.lines))
    yield "\n".join(f"- {_suspect(suspect)}" for suspect in cause.suspects)
    if 0 < len(first.reproduce) <= _MAX_COMMAND:
        yield fenced(first.reproduce, "sh")
    if others:
        lines = [
            code(name_of(other), 200)
            + (
                ""
                if without_noise(other.reason) == without_noise(first.reason)
                else f": {code(other.reason, 160)}"
            )
            for other in others[: room.items]
        ]
        yield details(plural(len(others), "more test"), _bullets(lines, len(others), "test"))


def _suspect(suspect: Suspect) -> str:
    role = "**Caused by** (confirmed)" if suspect.confirmed else "Suspected"
    why = f" ({escape(suspect.why, 300)})" if suspect.why else ""
    commit = link(code(short(suspect.sha)), suspect.url)
    return f"{role}: {commit} {escape(suspect.subject, 120)}{why}"


def _cause_line(cause: Cause, room: _Room) -> str:
    first = cause.first
    tests = [failure.test for failure in cause.failures if failure.test]
    what = f"{_names(tests, min(10, room.items))} in " if tests else ""
    line = f"{what}{_where(cause)}: {code(first.reason, 200)}. {escape(first.evidence, 400)}"
    if first.blocks and 0 < len(first.reproduce) <= _MAX_COMMAND:
        line += f" Run {code(first.reproduce)}"
    return line + "".join(f"\n  - {_suspect(suspect)}" for suspect in cause.suspects)


def _problems(problems: list[Problem], room: _Room) -> Iterator[str]:
    alike = summary.alike(problems)
    for number, same in enumerate(alike[: room.items]):
        first = same[0]
        jobs = _names([problem.job for problem in same if problem.job], 6)
        place = f" ({link('job log', first.url)})" if first.url else ""
        yield f"- {jobs}{summary.joint(same)}{escape(first.what, 600)}{place}"
        if first.excerpt and number < room.causes:
            yield fenced(summary.clipped(first.excerpt.splitlines()[-room.lines :]))
    yield _bullets([], max(0, len(alike) - room.items), "problem")


def _stack(report: Report, room: _Room) -> str:
    lines = [
        f"{link(f'#{entry.number}', entry.url)} {escape(entry.title, 100)}"
        + (" **(this one)**" if entry.current else "")
        for entry in reversed(report.stack[-room.items :])
    ]
    title = f"Stack of {len(report.stack)} pull requests"
    return details(title, _bullets(lines, len(report.stack), "pull request"))


def _test_results(report: Report, room: _Room) -> str:
    rows = [("", *summary.COLUMNS), ("---", *["--:"] * 5), *summary.count_rows(report)]
    parts = ["\n".join(f"| {' | '.join(row)} |" for row in rows), summary.volume(report)]
    lists = summary.test_lists(report)
    for title, tests in lists:
        lines = [code(test.removeprefix("::"), 200) for test in tests[: room.items]]
        parts += [f"**{title}**", _bullets(lines, len(tests), "test")]
    counts = [plural(report.head.tests.total, "test"), *(title for title, _ in lists)]
    return details(f"Test results: {', '.join(counts)}", "\n\n".join(parts))


def _footer(report: Report) -> str:
    links = [link(escape(label, 60), url[:500]) for label, url in list(report.links.items())[:10]]
    compared = escape(one_line(summary.compared(report)))
    return " · ".join(filter(None, (compared, *links)))

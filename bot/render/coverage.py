"""The comment's coverage section.

    comparison = pipelines.results.coverage.compare_coverage(head, base, ...)
    markdown = coverage_section(comparison, blob_url=f"{repository_url}/blob/{head_sha}")

It is empty where no job has coverage, and holds no figure while a report is missing.
`coverage_summary` is the same in one plain line, for a terminal or a commit status.
"""

from __future__ import annotations

from itertools import groupby
from urllib.parse import quote

from bot.text import code, details, escape, fenced, link, plural
from pipelines.results.coverage import Comparison, FileChange, Totals

_NOTHING = "ø"
_MAX_RANGES = 6
_MAX_REASONS = 5


def coverage_summary(comparison: Comparison) -> str:
    """Plain text: job names in it are not escaped."""
    head, patch, reasons = comparison.head, comparison.patch, comparison.withheld
    if head is None:
        more = len(reasons) - _MAX_REASONS
        listed = "; ".join(reasons[:_MAX_REASONS]) + (f"; and {more:,} more" if more > 0 else "")
        return f"No figure until every report is in: {listed}."
    change = head.change_from(comparison.base)
    against = "no base to compare with" if change is None else _signed(change)
    summary = f"Project {percent(head)} ({against})."
    if patch is None:
        return summary
    if not patch.lines:
        return f"{summary} Patch {_NOTHING}: no added line can be covered."
    lacking = plural(patch.misses + patch.partials, "added line lacks", "added lines lack")
    verdict = "every added line is covered" if patch.hits == patch.lines else f"{lacking} coverage"
    return f"{summary} Patch {percent(patch)}: {verdict}."


def coverage_section(
    comparison: Comparison | None, *, blob_url: str | None = None, max_files: int | None = 20
) -> str:
    """`blob_url` makes links of the uncovered lines. With `max_files=None`, no file is cut."""
    if comparison is None:
        return ""
    parts = [f"**Coverage:** {escape(coverage_summary(comparison), 1000)}"]
    parts += [escape(note, 500) for note in comparison.notes]
    if comparison.head:
        folded = [fenced(_difference(comparison.head, comparison.base), "diff")]
        if comparison.files:
            folded.append(_files(comparison, blob_url, max_files))
        parts.append(details("Coverage in detail", "\n\n".join(folded)))
    return "\n\n".join(parts)


def percent(totals: Totals) -> str:
    return _NOTHING if totals.percent is None else f"{totals.percent:.2f}%"


def _signed(change: float | None) -> str:
    return "" if change is None else f"{change:+.2f}%" if change else "no change"


def _difference(head: Totals, base: Totals | None) -> str:
    """In a diff block, GitHub colours a row that begins with + green and one with - red."""
    change = head.change_from(base)
    rows = [
        (0.0, "", "Base", "Head", "+/-"),
        (change or 0, "Coverage", percent(base) if base else "?", percent(head), _signed(change)),
    ]
    better = {"files": 0, "lines": 0, "branches": 0, "hits": 1, "misses": -1, "partials": -1}
    for name, direction in better.items():
        now, before = getattr(head, name), getattr(base or head, name)
        moved = f"{now - before:+,}" if now != before else ""
        shown = f"{before:,}" if base else "?"
        rows.append((direction * (now - before), name.title(), shown, f"{now:,}", moved))
    return "\n".join(
        f"{'+' if gain > 0 else '-' if gain < 0 else ' '} {label:<9}{a:>11}{b:>11}{c:>11}".rstrip()
        for gain, label, a, b, c in rows
    )


def file_change(file: FileChange, comparison: Comparison) -> str:
    """How the file's coverage moved, in points, or that the file came or went."""
    if file.base and not file.head.lines:
        return f"gone (was {percent(file.base)})"
    if comparison.base and not file.base:
        return "new"
    return _signed(file.head.change_from(file.base))


def uncovered(file: FileChange) -> list[tuple[str, list[int]]]:
    """The lines to look at, each list with the words that go before it."""
    lists = (("", file.missed), ("partly: ", file.partial), ("no longer: ", file.lost))
    return [(label, numbers) for label, numbers in lists if numbers]


def ranges(numbers: list[int]) -> list[tuple[str, int]]:
    """Each run of sorted numbers as text, such as "3-5", with its length."""
    found = []
    for _, pairs in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in pairs]
        found.append((f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]), len(run)))
    return found


def _files(comparison: Comparison, blob_url: str | None, limit: int | None) -> str:
    rows = ["| File | Coverage | +/- | Patch | Uncovered lines |", "|---|--:|--:|--:|---|"]
    for file in comparison.files[:limit]:
        url = blob_url and f"{blob_url}/{quote(file.path)}"
        cells = (
            code(file.path, 200, in_table=True),
            percent(file.head),
            file_change(file, comparison),
            percent(file.patch) if file.in_diff else "",
            "; ".join(label + _linked(numbers, url) for label, numbers in uncovered(file)),
        )
        rows.append(f"| {' | '.join(cells)} |")
    if limit is not None and len(comparison.files) > limit:
        rows.append(f"\n…and {plural(len(comparison.files) - limit, 'more file')}.")
    return "\n".join(rows)


def _linked(numbers: list[int], url: str | None) -> str:
    runs = ranges(numbers)
    shown = [
        link(label, url and f"{url}#L{label.replace('-', '-L')}") for label, _ in runs[:_MAX_RANGES]
    ]
    if rest := sum(length for _, length in runs[_MAX_RANGES:]):
        shown.append(f"and {rest:,} more")
    return ", ".join(shown)

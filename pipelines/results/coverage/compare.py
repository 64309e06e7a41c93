"""Merges each side's uploads, and compares the head with the base and the diff."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pipelines.errors import UserError
from pipelines.results.coverage.paths import RepositoryPaths, as_reported
from pipelines.results.coverage.readers import read_report
from pipelines.results.coverage.totals import HIT, MISS, PARTIAL, Lines, Totals, merge

#: A job's name to its coverage reports.
Uploads = Mapping[str, Sequence[Path]]


@dataclass(frozen=True)
class FileChange:
    path: str
    head: Totals
    base: Totals | None
    #: Over the added lines alone.
    patch: Totals
    missed: list[int]
    partial: list[int]
    in_diff: bool


@dataclass(frozen=True)
class Comparison:
    #: Why there is no figure. While it has entries, every other field is empty.
    withheld: list[str] = field(default_factory=list)
    head: Totals | None = None
    base: Totals | None = None
    #: None where the diff is unknown.
    patch: Totals | None = None
    #: Files in the diff, and others whose coverage moved; most uncovered added lines first.
    files: list[FileChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        return {
            "withheld": self.withheld,
            "head": _json(self.head),
            "base": _json(self.base),
            "change": self.head and self.head.change_from(self.base),
            "patch": _json(self.patch),
            "files": [
                {**vars(one), **{key: _json(vars(one)[key]) for key in ("head", "base", "patch")}}
                for one in self.files
            ],
            "notes": self.notes,
        }


def _json(totals: Totals | None) -> dict[str, object] | None:
    if totals is None:
        return None
    return {**asdict(totals), "lines": totals.lines, "percent": totals.percent}


def compare_coverage(
    head: Uploads,
    base: Uploads | None = None,
    *,
    files: Collection[str] | None = None,
    added: Mapping[str, Collection[int]] | None = None,
    pending: Iterable[str] = (),
) -> Comparison | None:
    """A job is expected to report if it did at the base, or if it is `pending`.

    `files` should list the base's paths as well as the head's, so that a deleted file still
    counts at the base.
    """
    head = {job: reports for job, reports in head.items() if reports}
    base = {job: reports for job, reports in (base or {}).items() if reports}
    if not head and not base:
        return None
    unfinished = set(pending)
    withheld = [f"{job} has not finished" for job in sorted(unfinished)]
    withheld += [f"{job} left no report" for job in sorted(base.keys() - head.keys() - unfinished)]
    if withheld:
        return Comparison(withheld)
    repository = None if files is None else RepositoryPaths(files)
    notes: list[str] = []
    try:
        now = _merged(head, repository)
    except UserError as error:
        return Comparison([str(error)])
    try:
        before = _merged(base, repository)
    except UserError as error:
        before = {}
        notes.append(f"There is no comparison, because at the base {error}.")
    if before and (extra := sorted(head.keys() - base.keys())):
        notes.append(f"The base has no report from {', '.join(extra)}, which can raise the figure.")
    changes = _changes(now, before, added or {})
    patch = Totals.of(_patch(now.get(path, {}), numbers) for path, numbers in (added or {}).items())
    return Comparison(
        head=Totals.of(now.values()),
        base=Totals.of(before.values()) if before else None,
        patch=None if added is None else patch,
        files=changes,
        notes=notes,
    )


def _merged(uploads: Uploads, repository: RepositoryPaths | None) -> dict[str, Lines]:
    merged: dict[str, Lines] = {}
    for job, paths in uploads.items():
        for path in paths:
            try:
                report = read_report(path)
            except UserError as error:
                raise UserError(f"{job}: {error}") from error
            names = repository.of(report) if repository else as_reported(report)
            if not names:
                raise UserError(f"{job}: {path.name} names no file of this repository")
            for name, own in names.items():
                if merged.setdefault(own, report.files[name]) is not report.files[name]:
                    merge(merged[own], report.files[name])
    return merged


def _patch(lines: Lines, added: Collection[int]) -> Lines:
    return {number: lines[number] for number in added if number in lines}


def _changes(
    head: dict[str, Lines], base: dict[str, Lines], added: Mapping[str, Collection[int]]
) -> list[FileChange]:
    changes = []
    for path, lines in head.items():
        if not lines or (path not in added and base.get(path, lines) == lines):
            continue
        now, before = Totals.of([lines]), Totals.of([base[path]]) if path in base else None
        if path in added or now.change_from(before):
            patch = _patch(lines, added.get(path, ()))
            missed, partial = (
                sorted(number for number, state in patch.items() if state & HIT == wanted)
                for wanted in (MISS, PARTIAL)
            )
            changes.append(
                FileChange(path, now, before, Totals.of([patch]), missed, partial, path in added)
            )
    return sorted(changes, key=lambda x: (-len(x.missed) - len(x.partial), not x.in_diff, x.path))

"""Triage of results folders on this machine."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from bot.config import Config
from bot.triage.coverage import add_coverage, has_coverage
from bot.triage.judge import judge
from bot.triage.report import Report
from pipelines.git import Git
from pipelines.results.coverage import added_lines
from pipelines.results.folder import read_results


def triage_folders(
    head: Path,
    base: Path | None = None,
    *,
    config: Config | None = None,
    bump: bool = False,
    expected: Collection[str] = (),
    repeats: Sequence[Path] = (),
) -> Report:
    """Judge one results folder against another. The other arguments are as in `judge`."""
    config = config or Config()
    patterns = config.triage.error_patterns
    after = read_results(head, patterns=patterns)
    before = read_results(base, patterns=patterns) if base else None
    if base and before and head.is_file() and base.is_file():
        # Two files named on the command line are one job, whatever they are called.
        before.jobs = dict(zip(after.jobs, before.jobs.values(), strict=False))
        for (name, _), job in before.jobs.items():
            job.name = name
    report = judge(
        after,
        before,
        bump=bump,
        optional=config.optional_jobs,
        expected=expected,
        repeats=[read_results(folder, patterns=patterns) for folder in repeats],
    )
    if base and report.base is None:
        report.notes.append(f"{base} holds no results, so nothing was compared.")
    if has_coverage(after, before):
        add_coverage(report, after, before, *_diff(report))
    return report


def _diff(report: Report) -> tuple[set[str] | None, dict[str, set[int]] | None]:
    """The paths of both commits and the added lines, if the repository here has the commits."""
    git, sides = Git(Path.cwd()), (report.head, report.base or report.head)
    head, base = (side.commit and git.commit_of(side.commit) for side in sides)
    if not head or not base:
        return None, None
    listings = (
        git.run("ls-tree", "-r", "-z", "--name-only", "--full-tree", c) for c in (head, base)
    )
    files = {path for listing in listings for path in listing.split("\0") if path}
    if report.base is None:
        return files, None
    return files, added_lines(git.run("diff-tree", "-r", "-p", "-M", "-U0", base, head))

"""Project and patch coverage from Cobertura, JaCoCo, Clover and LCOV, with Codecov's arithmetic.

    head = {job: [path for path in paths if is_coverage_report(path)] for job, paths in ...}
    comparison = compare_coverage(
        head,
        base,                      # the same for the base, or None
        files=repository_paths,    # `git ls-tree -r --name-only`, or None if unknown
        added=added_lines(diff),   # or {path: added_in_hunks(patch)} from GitHub's list of files
        pending=unfinished_jobs,   # running, cancelled or crashed: any that may owe a report
    )

The result is None where no job has coverage. Otherwise `comparison.as_json()` is its JSON, and
`bot.render.coverage.coverage_section(comparison)` its part of the comment. An unreadable report
raises nothing here: it withholds the figures and says why.
"""

from pipelines.results.coverage.compare import Comparison, FileChange, compare_coverage
from pipelines.results.coverage.diff import added_in_hunks, added_lines
from pipelines.results.coverage.readers import is_coverage_report
from pipelines.results.coverage.totals import Totals

__all__ = [
    "Comparison",
    "FileChange",
    "Totals",
    "added_in_hunks",
    "added_lines",
    "compare_coverage",
    "is_coverage_report",
]

"""What a report calls each job, and which jobs a setting means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from pipelines.results.model import JobResult


def is_named(job: JobResult, patterns: Iterable[str]) -> bool:
    """Whether one of these names or glob patterns means the job."""
    names = {*job.names, *job.aliases, f"{job.name} ({job.platform})"}
    # A matrix's jobs, such as "test (3.12)", also go by their common name.
    names |= {name.partition(" (")[0] for name in names}
    return any(name == one or fnmatchcase(name, one) for one in patterns for name in names)


class JobNames:
    def __init__(self, jobs: Iterable[JobResult], optional: Collection[str]) -> None:
        self._platforms = Counter(name for name, _ in {job.key for job in jobs if job.platform})
        self._optional = optional

    def label(self, job: JobResult) -> str:
        """Its name, with the platform where two jobs share that."""
        return f"{job.name} ({job.platform})" if self._platforms[job.name] > 1 else job.name

    def is_optional(self, job: JobResult) -> bool:
        return is_named(job, self._optional)

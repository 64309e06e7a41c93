"""What finished runs left on GitHub, fetched in parallel and kept in the cache."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from bot.github import Artifact, GitHub, Job, Run, Unavailable
from pipelines.cache import digest, locked
from pipelines.stored import decode

T = TypeVar("T")
R = TypeVar("R")

_FORMAT_VERSION = 1
_DOWNLOADS_AT_ONCE = 12


class Store:
    def __init__(self, github: GitHub) -> None:
        self.github = github
        self._jobs: dict[Run, list[Job]] = {}
        self._artifacts: dict[Run, list[Artifact]] = {}

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def jobs(self, run: Run) -> list[Job]:
        if run not in self._jobs:
            finished = run.status == "completed" and run.conclusion != "action_required"
            self._jobs[run] = self._cached_jobs(run) if finished else self.github.actions.jobs(run)
        return self._jobs[run]

    def _cached_jobs(self, run: Run) -> list[Job]:
        def fetch(path: Path) -> None:
            path.write_text(json.dumps([asdict(job) for job in self.github.actions.jobs(run)]))

        return decode(json.loads(self._file(asdict(run), fetch).read_bytes()), list[Job], "A job")

    def artifacts(self, run: Run) -> list[Artifact]:
        if run not in self._artifacts:
            self._artifacts[run] = self.github.actions.artifacts(run)
        return self._artifacts[run]

    def log(self, job: Job) -> Path | Unavailable:
        key = ("log", job.id, job.completed_at)
        return self._download(key, lambda path: self.github.actions.download_log(job, path))

    def archive(self, artifact: Artifact) -> Path | Unavailable:
        key = ("artifact", artifact.id, artifact.created_at)
        actions = self.github.actions
        return self._download(key, lambda path: actions.download_artifact(artifact, path))

    def _download(self, key: object, fetch: Callable[[Path], object]) -> Path | Unavailable:
        try:
            return self._file(key, fetch)
        except Unavailable as error:
            return error

    def _file(self, key: object, fetch: Callable[[Path], object]) -> Path:
        """A file is named by its checksum, so that a damaged one is noticed and fetched again."""
        where = self.github.location
        with locked("runs", digest(_FORMAT_VERSION, where.api_url, where.repository, key)) as entry:
            for path in entry.glob("*"):
                if path.is_file() and path.name == _checksum(path):
                    return path
            if entry.is_file():
                entry.unlink()
            shutil.rmtree(entry, ignore_errors=True)
            entry.mkdir()
            fetch(fetched := entry / "fetched")
            return fetched.rename(entry / _checksum(fetched))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()

"""GitHub Actions: runs, jobs, logs and artifacts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import Unavailable
from bot.github.model import Artifact, Job, Run
from bot.github.transfer import download

LOG_LIMIT = 4 << 30
ARTIFACT_LIMIT = 1 << 30


class Actions:
    def __init__(self, api: Api) -> None:
        self._api = api

    def runs(
        self,
        *,
        head_sha: str | None = None,
        branch: str | None = None,
        event: str | None = None,
        status: str | None = None,
    ) -> Iterator[Run]:
        """Newest first, fetched as needed. With any filter, GitHub stops at 1,000."""
        filters = {"head_sha": head_sha, "branch": branch, "event": event, "status": status}
        return self._api.pages("actions/runs", Run.parse, "workflow_runs", **filters)

    def run(self, run_id: int) -> Run:
        return self._api.get(f"actions/runs/{run_id}", Run.parse)

    def jobs(self, run: Run) -> list[Job]:
        """Those of every attempt, earlier attempts first. See `Job.copied`."""
        path = f"actions/runs/{run.id}/jobs"
        listed = self._api.pages(path, lambda data: Job.parse(data, run), "jobs", filter="all")
        first_attempt: dict[tuple[object, ...], int] = {}
        jobs = []
        for job in sorted(listed, key=lambda job: job.attempt):
            execution = (job.name, job.started_at, job.completed_at, job.conclusion)
            copied = first_attempt.setdefault(execution, job.attempt) < job.attempt
            jobs.append(replace(job, copied=True) if copied and job.started_at else job)
        return jobs

    def annotations(self, job: Job) -> list[str]:
        """Where GitHub says that a runner was lost or never came. Needs `checks: read`."""
        path = f"check-runs/{job.id}/annotations"
        return list(self._api.pages(path, lambda data: data.get("message") or ""))

    def artifacts(self, run: Run) -> list[Artifact]:
        """Those of every attempt."""
        path = f"actions/runs/{run.id}/artifacts"
        return list(self._api.pages(path, Artifact.parse, "artifacts"))

    def download_log(self, job: Job, destination: Path, limit: int = LOG_LIMIT) -> Path:
        """Raises Unavailable if it has expired, does not exist or is over `limit` bytes."""
        path = f"actions/jobs/{job.id}/logs"
        return download(self._api, path, destination, limit, f"the log of {job.name}")

    def download_artifact(
        self, artifact: Artifact, destination: Path, limit: int = ARTIFACT_LIMIT
    ) -> Path:
        """Usually a zip file. Raises Unavailable as `download_log` does."""
        what = f"the artifact {artifact.name}"
        if artifact.expired:
            raise Unavailable(f"On GitHub, {what} has expired.", 410)
        return download(self._api, f"actions/artifacts/{artifact.id}/zip", destination, limit, what)

    def rerun(self, run: Run, *, failed_only: bool = True) -> None:
        """The error's status is 403 while the run is still going."""
        action = "rerun-failed-jobs" if failed_only else "rerun"
        self._start_attempt(run, f"actions/runs/{run.id}/{action}")

    def rerun_job(self, run: Run, job: Job) -> None:
        """`job` must be of the latest attempt. No other can be re-run until this one ends."""
        self._start_attempt(run, f"actions/jobs/{job.id}/rerun")

    def approve(self, run: Run) -> None:
        def approved() -> bool:
            return self.run(run.id).conclusion != "action_required"

        self._api.write("POST", f"actions/runs/{run.id}/approve", None, bool, done=approved)

    def dispatch(self, workflow: str, ref: str, inputs: Mapping[str, str] | None = None) -> None:
        """Start the workflow with this file name, such as "bump.yml", on a branch or tag."""
        path = f"actions/workflows/{quote(workflow, safe='')}"

        def newest() -> int | None:
            query = {"event": "workflow_dispatch", "branch": ref, "per_page": 1}
            runs = self._api.pages(f"{path}/runs", Run.parse, "workflow_runs", **query)
            return next((run.id for run in runs), None)

        before, fields = newest(), {"ref": ref, "inputs": dict(inputs or {})}
        self._api.write("POST", f"{path}/dispatches", fields, bool, done=lambda: newest() != before)

    def _start_attempt(self, run: Run, path: str) -> None:
        self._api.write("POST", path, {}, bool, done=lambda: self.run(run.id).attempt > run.attempt)

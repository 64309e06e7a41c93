"""Runs one job on one commit, with one revision of the dependency installed."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pipelines.environments import host as hosts
from pipelines.environments.build import BuildError, first_cause
from pipelines.environments.commits import Source
from pipelines.environments.overlay import Overlay, overlay_for
from pipelines.errors import UserError
from pipelines.jobs.sandbox import Sandbox
from pipelines.jobs.script import run_script
from pipelines.log_progress import LogProgress
from pipelines.progress import working
from pipelines.results.matrix_facts import matrix_facts
from pipelines.results.record import FILE_NAME, JobRecord
from pipelines.revision import Revision
from pipelines.shell import run_logged
from pipelines.worktree import check_out_submodules, worktree

_MATRIX_NEEDS = ("torch", "onnxruntime", "pytest", "pytest-xdist", "expecttest")
_USES_PIP = re.compile(r"(?<!uv )\bpip3?\b")


@dataclass(frozen=True)
class Job:
    name: str
    run: str
    setup: str | None = None
    runner: str = "linux"
    timeout_minutes: float = 60
    #: The op matrix that ships with the bot, run with the bot's own packages.
    bundled: bool = False

    @property
    def host(self) -> hosts.Host:
        return hosts.describe(sys.executable if self.bundled else hosts.python_on_path())


BUNDLED_MATRIX = Job("matrix", 'python -m pipelines.opmatrix --out "$BOT_RESULTS"', bundled=True)


@dataclass
class Subject:
    """A commit of the user's repository, and the revision of the dependency to test it with."""

    repository: Path
    commit: str
    dependency: str
    package: str
    #: None leaves the dependency as the user has it installed.
    revision: Revision | None
    source: Source
    #: Paths at which the dependency is a submodule.
    submodules: Collection[str] = ()
    _overlays: dict[str, Overlay | UserError | None] = field(default_factory=dict, init=False)

    def overlay(self, host: hosts.Host) -> Overlay | None:
        """Remembers a failure too, so that a broken build is tried once and not once per job."""
        if self.revision is None:
            return None
        if host.executable not in self._overlays:
            try:
                made = overlay_for(self.package, self.revision, self.source, host)
                self._overlays[host.executable] = made
            except UserError as error:
                self._overlays[host.executable] = error
        overlay = self._overlays[host.executable]
        if isinstance(overlay, UserError):
            raise overlay
        return overlay

    @property
    def label(self) -> str:
        return f"{self.package} {self.revision.short_name if self.revision else 'as installed'}"


def results_folder(out: Path, job: Job, shard: tuple[int, int] | None = None) -> Path:
    """The job's empty subfolder. Only an earlier run's results are ever replaced."""
    folder = out.absolute() / (f"{job.name}-shard-{shard[0]}" if shard else job.name)
    if (folder / FILE_NAME).is_file():
        shutil.rmtree(folder)
    elif folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} holds files that are not a job's results. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_job(
    job: Job,
    subject: Subject,
    folder: Path,
    *,
    shard: tuple[int, int] | None = None,
    only: Collection[str] = (),
) -> JobRecord:
    """Whatever stops the job is written into its record, and never raised."""
    record = JobRecord(
        job.name,
        platform=job.runner,
        commit=subject.commit,
        dependency=subject.dependency,
        pin=subject.revision.name if subject.revision else None,
        shard="{}/{}".format(*shard) if shard else None,
        attempt=int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1),
        command=job.run,
        bundled=job.bundled,
    )
    record.write(folder)
    try:
        check_machine(job)
        _execute(job, subject, folder, record, shard, only)
    except BuildError as error:
        (folder / "build.log").write_bytes(error.log)
        record.problem = f"{subject.label} does not build: {error}"
    except UserError as error:
        record.problem = str(error)
    record.write(folder)
    return record


def check_machine(job: Job) -> None:
    if job.bundled and not all(map(job.host.version_of, _MATRIX_NEEDS)):
        raise UserError('the op matrix is not installed: pip install "onnx-sync-bot[exporter]"')
    if job.runner == "cuda":
        tool = shutil.which("nvidia-smi")
        if not tool or b"GPU" not in subprocess.run([tool, "-L"], capture_output=True).stdout:
            raise UserError("CUDA was not run: this machine has no NVIDIA GPU")


def _execute(
    job: Job,
    subject: Subject,
    folder: Path,
    record: JobRecord,
    shard: tuple[int, int] | None,
    only: Collection[str],
) -> None:
    overlay, started = subject.overlay(job.host), time.monotonic()
    record.installed = overlay.installed_version if overlay else None
    with (
        working(f"Running {job.name} with {subject.label}", LogProgress(folder / "job.log")),
        tempfile.TemporaryDirectory(prefix="bot-job-", ignore_cleanup_errors=True) as scratch,
        _workplace(job, subject) as tree,
    ):
        sandbox = Sandbox(Path(scratch).resolve(), job.host, overlay)
        shards_itself = "BOT_SHARD" in job.run
        env = sandbox.create(
            checkout=subject.repository,
            worktree=tree,
            results=folder,
            shard=None if shards_itself else shard,
            only=only,
        )
        if _USES_PIP.search(f"{job.setup}\n{job.run}"):
            sandbox.ensure_pip(env)
        if shards_itself:
            env["BOT_SHARD"] = record.shard or "1/1"
        seconds = job.timeout_minutes * 60
        if job.setup:
            _step("its setup failed", job.setup, tree, env, folder, seconds)
        if overlay:
            check = [str(sandbox.python), "-c", f"import {overlay.module}"]
            compiling = env | {"PYTHONDONTWRITEBYTECODE": ""}  # later imports start faster
            _step(f"{subject.label} cannot be imported", check, tree, compiling, folder, seconds)
        if problem := sandbox.problem():
            raise UserError(problem)
        log = folder / "job.log"
        ending = run_script(
            job.run, cwd=tree, env=env, log=log, scratch=sandbox.folder, seconds=seconds
        )
        record.exit_status, record.problem = ending.status, ending.problem or sandbox.problem()
    record.seconds = round(time.monotonic() - started, 1)
    record.notes += matrix_facts(folder).notes


def _step(
    failure: str,
    command: str | list[str],
    cwd: Path,
    env: Mapping[str, str],
    folder: Path,
    seconds: float,
) -> None:
    # Not named *.log unless it fails, so that its warnings are never read as the job's errors.
    log = folder / "setup.txt"
    status = run_logged(command, cwd=cwd, env=env, log=log, timeout_seconds=seconds)
    if status != 0:
        cause = "it timed out" if status is None else first_cause(log)
        log.rename(folder / "setup.log")
        raise UserError(f"{failure}: {cause}")


@contextmanager
def _workplace(job: Job, subject: Subject) -> Iterator[Path]:
    if job.bundled:  # an empty folder, where the user's own exporter/ cannot shadow ours
        with tempfile.TemporaryDirectory(prefix="bot-") as empty:
            yield Path(empty).resolve()
        return
    with worktree(subject.repository, subject.commit) as tree:
        check_out_submodules(subject.repository, tree, skip=subject.submodules)
        for path in subject.submodules:
            if not (subject.revision and subject.revision.commit):
                raise UserError(f"upstream has no commit for {subject.label} to put at {path}")
            subject.source.export(subject.revision.commit, tree / path)
        yield tree

"""Results of the base, kept under a key that covers everything they depend on."""

from __future__ import annotations

import datetime
import platform
import re
import shutil
from dataclasses import asdict
from pathlib import Path

from pipelines.cache import cached_folder, digest, entry_path
from pipelines.errors import UserError
from pipelines.jobs.runner import Job, Subject, run_job
from pipelines.progress import note
from pipelines.results.record import FILE_NAME, read_record
from pipelines.secrets import environment_without_secrets

#: They differ between two shells or two CI runs, and say nothing about the machine.
_INCIDENTAL = re.compile(
    r"(OLD)?PWD|SHLVL|_|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|PYTEST_CURRENT_TEST|(GITHUB|RUNNER|SSH|TERM|TMUX|XDG_SESSION|VSCODE).*"
)


def _key(job: Job, subject: Subject) -> str:
    variables = environment_without_secrets()
    runner_source = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return digest(
        asdict(job),
        subject.commit,
        subject.revision.name,
        subject.overlay(job.host),
        job.host.fingerprint(subject.repository),
        platform.platform(),
        runner_source,
        {name: value for name, value in variables.items() if not _INCIDENTAL.fullmatch(name)},
        # A setup step may install whatever is newest today.
        datetime.date.today() if job.setup else None,
    )


def run_or_recall(job: Job, subject: Subject, folder: Path) -> None:
    try:
        key = _key(job, subject)
    except UserError:  # the dependency does not install; the run records why
        run_job(job, subject, folder)
        return
    stored = entry_path("results", key)
    if _is_whole(stored):
        note(f"Reusing the results of {job.name} with {subject.label}")
        shutil.copytree(stored, folder, dirs_exist_ok=True)
        stored.touch()
        return
    shutil.rmtree(stored, ignore_errors=True)
    if run_job(job, subject, folder).problem is None and _is_whole(folder):
        cached_folder("results", key, lambda to: shutil.copytree(folder, to, dirs_exist_ok=True))


def _is_whole(folder: Path) -> bool:
    try:
        return read_record(folder / FILE_NAME).problem is None and any(folder.rglob("*.xml"))
    except (OSError, UserError):
        return False

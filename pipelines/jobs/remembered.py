"""Results, kept under a key that covers everything they depend on."""

from __future__ import annotations

import datetime
import platform
import re
import shutil
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from pipelines.cache import cached_folder, digest, is_intact, locked
from pipelines.errors import UserError
from pipelines.jobs.runner import Job, Subject, check_machine, run_job
from pipelines.progress import note
from pipelines.results.folder import read_results
from pipelines.secrets import environment_without_secrets

#: They differ between two shells or two CI runs, and say nothing about the machine.
_INCIDENTAL = re.compile(
    r"(OLD)?PWD|SHLVL|_|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|PYTEST_CURRENT_TEST|(GITHUB|RUNNER|SSH|TERM|TMUX|XDG_SESSION|VSCODE).*"
)


def results_key(job: Job, subject: Subject) -> str:
    variables = environment_without_secrets()
    runner_source = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return digest(
        asdict(job),
        subject.commit,
        subject.dependency,
        subject.revision and subject.revision.name,
        subject.overlay(job.host),
        job.host.fingerprint(subject.repository),
        platform.platform(),
        runner_source,
        {name: value for name, value in variables.items() if not _INCIDENTAL.fullmatch(name)},
        # A setup step may install whatever is newest today.
        datetime.date.today() if job.setup else None,
    )


def run_or_recall(job: Job, subject: Subject, folder: Path) -> None:
    with suppress(UserError):  # the dependency does not install, and the run will record why
        check_machine(job)
        with locked("results", results_key(job, subject)) as stored:
            if is_intact(stored):
                note(f"Reusing the results of {job.name} with {subject.label}")
                shutil.copytree(stored, folder, dirs_exist_ok=True)
                return
    run_and_remember(job, subject, folder)


def run_and_remember(job: Job, subject: Subject, folder: Path) -> None:
    run_job(job, subject, folder)
    if _is_whole(folder):
        copy = partial(shutil.copytree, folder, dirs_exist_ok=True)
        cached_folder("results", results_key(job, subject), copy, replace=True)


def _is_whole(folder: Path) -> bool:
    jobs = read_results(folder).jobs.values()
    return bool(jobs) and not any(job.gaps for job in jobs)

"""Results, kept under a key that covers everything they depend on."""

from __future__ import annotations

import datetime
import json
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from pipelines.cache import cache_root, cached_folder, digest, is_intact, last_change, locked
from pipelines.errors import UserError
from pipelines.git import Git
from pipelines.jobs.plan import Baseline
from pipelines.jobs.runner import Job, Subject, check_machine, run_job
from pipelines.progress import note
from pipelines.results.folder import read_results
from pipelines.secrets import environment_without_secrets

#: They differ between two shells or two CI runs, and say nothing about the machine.
_INCIDENTAL = re.compile(
    r"(OLD)?PWD|SHLVL|_|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|PYTEST_CURRENT_TEST|(GITHUB|RUNNER|SSH|TERM|TMUX|XDG_SESSION|VSCODE).*"
)
#: They name folders that change all the time, or that are looked at in another way.
_NO_INPUT = re.compile(r"HOME|PATH|VIRTUAL_ENV|XDG_.*|.*(CACHE|TMP|TEMP|LOG).*")
_ABSOLUTE_PATH = re.compile(r"(?<![\w./$})-])(?:/[\w.@+-]+){2,}")
_MAX_PATHS = 200
_MAX_FILES = 5000

#: The keys of the results that this very command has made.
_made_now: set[str] = set()


def results_key(job: Job, subject: Subject, only: Collection[str] = (), repeat: int = 0) -> str:
    here = Path(__file__).parent
    runner_source = [
        p.read_bytes() for p in sorted(here.rglob("*")) if p.suffix in (".py", ".bash")
    ]
    tools = [last_change(Path(folder), most=0) for folder in os.get_exec_path()]
    return digest(
        asdict(job),
        [subject.commit, subject.dependency, subject.revision and subject.revision.name],
        [sorted(only), repeat],
        Git(subject.repository).run("for-each-ref", "refs/tags"),  # versions are made from them
        subject.overlay(job.host),
        asdict(job.host),
        [platform.platform(), tools, runner_source],
        _variables(job),
        # A job may download whatever is newest today.
        datetime.date.today(),
    )


def _variables(job: Job) -> dict[str, str]:
    variables = environment_without_secrets(job.pass_env)
    return {name: value for name, value in variables.items() if not _INCIDENTAL.fullmatch(name)}


def run_or_recall(
    job: Job,
    subject: Subject,
    folder: Path,
    *,
    only: Collection[str] = (),
    repeat: int = 0,
    baseline: Baseline | None = None,
    earlier: bool = True,
) -> bool:
    """Whether the results are an `earlier` command's, whose inputs may have changed unseen.

    Each value of `repeat` stands for a run of its own.
    """
    with suppress(UserError):  # the dependency does not install, and the run will record why
        check_machine(job)
        key = results_key(job, subject, only, repeat)
        with locked("results", key) as stored:
            if (
                (earlier or key in _made_now)
                and is_intact(stored)
                and _inputs_are_unchanged(stored)
            ):
                note(f"Reusing the results of {job.name} with {subject.label}")
                shutil.copytree(stored / "results", folder, symlinks=True, dirs_exist_ok=True)
                return key not in _made_now
    run_and_remember(job, subject, folder, only=only, repeat=repeat, baseline=baseline)
    return False


def run_and_remember(
    job: Job,
    subject: Subject,
    folder: Path,
    *,
    only: Collection[str] = (),
    repeat: int = 0,
    baseline: Baseline | None = None,
) -> None:
    values = (text for name, text in _variables(job).items() if not _NO_INPUT.fullmatch(name))
    before = _states(_paths_in([job.run, job.setup or "", *values]))
    imported: set[str] = set()
    record = run_job(job, subject, folder, only=only, baseline=baseline, imported=imported)
    result = next(iter(read_results(folder).jobs.values()))
    if record.missing or not result.completion:
        return
    # What the job itself changes is its output.
    inputs = dict(before.items() & _states(before).items())
    messages = [fault.message for faults in result.faults.values() for fault in faults]
    inputs |= _states([*imported, *_paths_in(messages)])

    def store(entry: Path) -> None:
        shutil.copytree(folder, entry / "results", symlinks=True)
        (entry / "inputs.json").write_text(json.dumps(inputs))

    key = results_key(job, subject, only, repeat)
    cached_folder("results", key, store, replace=True)
    _made_now.add(key)


def _paths_in(texts: Collection[str]) -> list[str]:
    """The files and folders of this machine that the texts name."""
    paths = sorted({path for text in texts for path in _ABSOLUTE_PATH.findall(text)})
    busy = (cache_root(), Path.home(), Path(tempfile.gettempdir()))
    return [
        path
        for path in paths[:_MAX_PATHS]
        if not path.startswith(("/dev/", "/proc/", "/sys/"))
        and not any(folder.is_relative_to(path) for folder in busy)
    ]


def _states(paths: Collection[str]) -> dict[str, int]:
    return {path: last_change(Path(path), most=_MAX_FILES) for path in paths}


def _inputs_are_unchanged(stored: Path) -> bool:
    inputs = json.loads((stored / "inputs.json").read_text())
    return _states(inputs) == inputs

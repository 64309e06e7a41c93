"""Starts the op matrix from the bot's own process, which never imports PyTorch or ONNX."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pipelines.errors import UserError
from pipelines.jobs.results_folder import seal
from pipelines.jobs.runner import BUNDLED_MATRIX, results_folder
from pipelines.log_progress import LogProgress
from pipelines.opmatrix import SUMMARY_FILE
from pipelines.progress import is_terminal, note, working
from pipelines.results.record import JobRecord
from pipelines.secrets import environment_without_secrets


@dataclass(frozen=True)
class Selection:
    full: bool = False
    device: str = "cpu"
    keywords: str | None = None
    shard: tuple[int, int] | None = None

    @property
    def arguments(self) -> list[str]:
        return [
            *(["--full"] if self.full else []),
            *(["--device", self.device] if self.device != "cpu" else []),
            *(["-k", self.keywords] if self.keywords else []),
            *(["--shard", "{}/{}".format(*self.shard)] if self.shard else []),
        ]

    @property
    def command(self) -> str:
        return shlex.join(["bot", "matrix", *self.arguments])


@dataclass(frozen=True)
class Outcome:
    status: int
    folder: Path
    notes: list[str]


def run_into(folder: Path, selection: Selection) -> Outcome:
    """Leave the reports in `folder`, and pass progress on as it comes."""
    folder.mkdir(parents=True, exist_ok=True)
    # -P, so that an exporter/ or pipelines/ in the user's folder cannot shadow ours.
    command = [sys.executable, "-P", "-m", __package__, *selection.arguments, f"--out={folder}"]
    tier = "full" if selection.full else "quick"
    log, errors = folder / "matrix.log", []
    with (
        log.open("w") as sink,
        working(f"Running the {tier} op matrix on {selection.device}", LogProgress(log)),
        subprocess.Popen(
            command,
            env=environment_without_secrets(),
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as process,
    ):
        try:
            for line in process.stderr or ():
                if line.startswith("Op matrix: ") and not is_terminal(sys.stderr):
                    note(line.rstrip())
                print(line, end="", file=sink, flush=True)
                errors += [line[7:].strip()] if line.lower().startswith("error: ") else []
            status = process.wait()
        finally:
            process.send_signal(signal.SIGINT)  # if it still runs, pytest stops its workers
    if status not in (0, 1) or not (folder / SUMMARY_FILE).exists():
        raise UserError(errors[0] if errors else f"The op matrix crashed. See {log}.")
    notes = json.loads((folder / SUMMARY_FILE).read_text())["notes"]
    return Outcome(status, folder, notes)


def run_as_job(out: Path, selection: Selection) -> Outcome:
    """Give it a subfolder of `out` with a job.json, as the job runner would."""
    folder = results_folder(out, BUNDLED_MATRIX, selection.shard)
    record = JobRecord(
        BUNDLED_MATRIX.name,
        platform="cuda" if selection.device == "cuda" else "linux",
        shard="{}/{}".format(*selection.shard) if selection.shard else None,
        attempt=int(os.environ.get("GITHUB_RUN_ATTEMPT") or 1),
        command=selection.command,
        bundled=True,
    )
    record.write(folder)
    started = time.monotonic()
    try:
        outcome = run_into(folder, selection)
        record.exit_status, record.notes = outcome.status, outcome.notes
    except UserError as error:
        record.problem = str(error)
        raise
    finally:
        record.seconds = round(time.monotonic() - started, 1)
        seal(folder, record)
    return outcome

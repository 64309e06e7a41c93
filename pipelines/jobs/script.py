"""Runs a job's command so that one failing step cannot hide another."""

from __future__ import annotations

import re
import shlex
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pipelines.results.junit import UnreadableReport, read_junit
from pipelines.shell import run_logged

_WRAPPER = """\
set +e
trap 'printf "%s %s\\0" "$?" "$BASH_COMMAND" >> {trace}' ERR
trap 'printf "%s %s" "$-" "$BASH_COMMAND" > {last}' EXIT
{command}
"""


@dataclass(frozen=True)
class Ending:
    status: int | None
    problem: str | None


def run_script(
    command: str, *, cwd: Path, env: Mapping[str, str], log: Path, scratch: Path, seconds: float
) -> Ending:
    trace, last = scratch / "failed-commands", scratch / "last-command"
    trace.touch()
    last.touch()
    files = {"trace": trace, "last": last}
    quoted = {name: shlex.quote(str(path)).replace("'", "'\\''") for name, path in files.items()}
    script = _WRAPPER.format(command=command.replace("\r\n", "\n"), **quoted)
    status = run_logged(script, cwd=cwd, env=env, log=log, timeout_seconds=seconds)
    if status is None:
        return Ending(None, f"it timed out after {seconds / 60:g} minutes")
    failed = [int(row.split()[0]) for row in trace.read_text(errors="replace").split("\0") if row]
    statuses = [code for code in (status, *failed) if code]
    if not statuses:
        return Ending(0, None)
    if killers := [abs(code) % 128 for code in statuses if code < 0 or 128 < code < 160]:
        return Ending(statuses[0], f"it crashed ({signal.strsignal(killers[0])})")
    if 127 in statuses:
        return Ending(127, "a command in it was not found")
    options, _, last_run = last.read_text(errors="replace").partition(" ")
    # Bash prints a command back with its own spacing.
    whole, final = (re.sub(r"\\\n|\s", "", text) for text in (command, last_run))
    if status and final and not whole.rstrip(";").endswith(final):
        if f"{final}&&" in whole:
            return Ending(status, "a command failed, so the one after its && never ran")
        if "e" in options and failed:
            return Ending(status, "a command failed under `set -e`, so the rest never ran")
    if len(failed) > 1 and len(failed) > sum(map(_shows_failure, log.parent.rglob("*.xml"))):
        return Ending(statuses[0], "more of its commands failed than its reports account for")
    return Ending(statuses[0], None)


def _shows_failure(report: Path) -> bool:
    try:
        return bool(read_junit(report).faults)
    except UnreadableReport:
        return False

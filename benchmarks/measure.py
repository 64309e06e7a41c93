"""What one command costs, and a way to print that beside its target."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BOT = Path(sys.executable).with_name("bot")


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mib: float
    stdout: str


def measure(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    statuses: Collection[int] = (0,),
) -> Cost:
    """CPU time includes the command's children; memory is that of the largest process."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=cwd, env={**os.environ, **(env or {})}, stdout=stdout, stderr=stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode not in statuses:
            sys.exit(f"{command} exited with {process.returncode}:\n{stderr.read().decode()}")
        cpu = usage.ru_utime + usage.ru_stime
        return Cost(cpu, wall, usage.ru_maxrss / 1024, stdout.read().decode())


def show(
    name: str,
    value: float,
    unit: str,
    *,
    at_most: float | None = None,
    at_least: float | None = None,
    beside: str = "",
) -> None:
    target = ""
    if at_most is not None:
        target = f"<= {at_most:g} {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f">= {at_least:g} {'met' if value >= at_least else 'MISSED'}"
    print(f"{name:<58} {value:>10,.2f} {unit:<7} {target:<16} {beside}".rstrip(), flush=True)

"""What one command costs, and a way to print that beside its target."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BOT = Path(sys.executable).with_name("bot")
#: A child's peak memory starts from its parent's, so the parent has to be small.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as out:
    print(used.ru_utime + used.ru_stime, time.perf_counter() - started, used.ru_maxrss, file=out)
sys.exit(os.waitstatus_to_exitcode(status))
"""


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
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, figures.name, *command],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
        )
        if done.returncode not in statuses:
            sys.exit(f"{command} exited with {done.returncode}:\n{done.stderr}")
        cpu, wall, peak_kib = map(float, figures.read().split())
    return Cost(cpu, wall, peak_kib / 1024, done.stdout)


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

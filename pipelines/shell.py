"""Runs other people's commands: logged, time-limited, and leaving no process behind."""

from __future__ import annotations

import json
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pipelines.secrets import hide_own_secrets

BASH = ("bash", "--noprofile", "--norc")
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


def run_logged(
    command: str | Sequence[str | Path],
    *,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout_seconds: float | None = None,
    layers: Mapping[str, str] | None = None,
) -> int | None:
    """The exit status, or None after a timeout. A string is run by bash, as Actions runs it.

    With `layers`, it runs in namespaces of its own, as `namespaces.enter` makes them.
    """
    if isinstance(command, str):
        command = [*BASH, "-eo", "pipefail", "-c", command]
    hide_own_secrets()
    with (
        log.open("ab") as sink,
        subprocess.Popen(
            [sys.executable, "-I", "-S", _SUPERVISOR],
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=sink,
            text=True,
            start_new_session=True,
        ) as supervisor,
    ):
        assert supervisor.stdin and supervisor.stdout
        try:
            request = [list(map(str, command)), dict(env), layers]
            print(json.dumps(request), file=supervisor.stdin)
            supervisor.stdin.flush()
            ended, _, _ = select.select([supervisor.stdout], [], [], timeout_seconds)
            return int(supervisor.stdout.read() or -signal.SIGKILL) if ended else None
        finally:
            supervisor.stdin.close()
            supervisor.wait()

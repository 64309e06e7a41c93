"""Runs a lock tool or a configured command, with no secrets."""

from __future__ import annotations

import shlex
import shutil
import tempfile
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import working
from pipelines.secrets import environment_without_secrets
from pipelines.shell import run_logged

_TIMEOUT_MINUTES = 60


def run_tool(
    command: list[str] | str,
    folder: Path,
    env: Mapping[str, str] | None = None,
    base: Mapping[str, str] | None = None,
) -> None:
    """Run a program with arguments, or a shell command as one string. `env` adds to `base`."""
    shown = command if isinstance(command, str) else shlex.join(command)
    if not isinstance(command, str):
        command = [_program(command[0]), *command[1:]]
    with tempfile.NamedTemporaryFile() as log, working(f"Running {shown}"):
        status = run_logged(
            command,
            cwd=folder,
            env={**(base or environment_without_secrets()), **(env or {})},
            log=Path(log.name),
            timeout_seconds=_TIMEOUT_MINUTES * 60,
        )
        if status != 0:
            ending = f"exited with {status}" if status else f"ran for {_TIMEOUT_MINUTES} minutes"
            tail = b"".join(deque(log, maxlen=20))[-4000:].decode(errors="replace").strip()
            raise UserError(f"`{shown}` {ending}, so nothing moved:\n{tail}")


def _program(name: str) -> str:
    if found := shutil.which(name):
        return found
    if name == "uv":
        from uv import find_uv_bin

        return find_uv_bin()
    raise UserError(
        f"A lock file here is written by {name}, which is not on PATH, so nothing moved. "
        f"Install {name} where the bot runs."
    )

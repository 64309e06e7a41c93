"""Runs a lock tool or a configured command, with no secrets."""

from __future__ import annotations

import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from pipelines.errors import UserError
from pipelines.progress import working
from pipelines.secrets import environment_without_secrets

_TIMEOUT_MINUTES = 60


def run_tool(
    command: list[str] | str,
    folder: Path | str,
    *,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
) -> str:
    """The output of a program and its arguments, or of a shell command given as one string."""
    shown = command if isinstance(command, str) else shlex.join(command)
    try:
        with working(f"Running {shown}"):
            done = subprocess.run(
                command if isinstance(command, str) else [_program(command[0]), *command[1:]],
                shell=isinstance(command, str),
                cwd=folder,
                env={**environment_without_secrets(), **(env or {})},
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_MINUTES * 60,
            )
    except subprocess.TimeoutExpired as error:
        raise UserError(f"`{shown}` did not end within {_TIMEOUT_MINUTES} minutes.") from error
    if done.returncode:
        tail = "\n".join((done.stdout + done.stderr)[-4000:].strip().splitlines()[-20:])
        raise UserError(f"`{shown}` exited with {done.returncode}, so nothing moved:\n{tail}")
    return done.stdout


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

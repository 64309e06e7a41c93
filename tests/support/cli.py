"""The installed `bot` command, as a user runs it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

BOT = Path(sys.executable).with_name("bot")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_bot(*args, cwd=None, env=None, status=0):
    """Run it and check its exit status (None: any). A traceback always fails the test."""
    done = subprocess.run(
        [BOT, *map(str, args)],
        cwd=getattr(cwd, "path", cwd),
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
    )
    shown = f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "\nTraceback (most recent call last)" not in f"\n{done.stderr}", shown
    assert status is None or done.returncode == status, shown
    return Outcome(done.returncode, done.stdout, done.stderr)

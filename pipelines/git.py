"""The one way to run git."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from pipelines.errors import UserError
from pipelines.secrets import TOKEN_VARIABLES, without_credentials

_SETTINGS = {"core.hooksPath": os.devnull, "core.quotePath": "false", "gc.auto": "0"}


class GitError(UserError):
    def __init__(self, command: str, stderr: str) -> None:
        self.stderr = without_credentials(stderr)
        super().__init__(f"git {command} failed: {self.stderr}")


def settings_environment(settings: Collection[tuple[str, str]]) -> dict[str, str]:
    """Variables that give git these settings, after any that the user gives it the same way."""
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        env[f"GIT_CONFIG_KEY_{number}"], env[f"GIT_CONFIG_VALUE_{number}"] = key, value
    return env


class Git:
    """Runs git in one directory, with no hooks, no prompts and no token in its environment."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def raw(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        try:
            import git  # a tenth of a second that `bot --help` should not pay
        except ImportError as error:  # GitPython runs git as it loads
            raise UserError("git was not found. Install git 2.33 or later.") from error

        settings = [part for item in _SETTINGS.items() for part in ("-c", "=".join(item))]
        process = git.Git(self.path).execute(
            ["git", *settings, *map(str, args)],
            istream=subprocess.PIPE,
            as_process=True,
            env={"GIT_TERMINAL_PROMPT": "0", **dict.fromkeys(TOKEN_VARIABLES, ""), **(env or {})},
        )
        stdout, stderr = process.communicate(stdin)
        if process.returncode:
            raise GitError(str(args[0]), (stderr or stdout).decode(errors="replace").strip())
        return stdout

    def run(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> str:
        return self.raw(*args, stdin=stdin, env=env).decode(errors="replace").rstrip("\n")

    def attempt(self, *args: str | Path) -> str | None:
        """The output, or None where git answers "no" through its exit status."""
        try:
            return self.run(*args)
        except GitError:
            return None

    def commit_of(self, ref: str) -> str | None:
        return self.attempt("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def read_objects(self, names: Iterable[str]) -> dict[str, bytes]:
        """Contents by object id or `commit:path`, in one process. Missing ones are left out."""
        wanted = list(dict.fromkeys(names))
        # -z needs git 2.38, so it is kept for the names that need it.
        nul = ["-z"] if any("\n" in name or "\r" in name for name in wanted) else []
        request = b"".join(os.fsencode(name) + (b"\0" if nul else b"\n") for name in wanted)
        output = self.raw("cat-file", "--batch", *nul, stdin=request) if wanted else b""
        contents, position = {}, 0
        for name in wanted:
            missing = os.fsencode(name) + b" missing\n"
            if output.startswith(missing, position):
                position += len(missing)
                continue
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if size == b"submodule":  # git 2.51 and later, where older ones say "missing"
                position = start
                continue
            end = start + int(size)
            contents[name], position = output[start:end], end + 1
        return contents

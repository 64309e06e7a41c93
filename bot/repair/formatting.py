"""Passes edited files through the project's own formatters."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from bot.git.checkout import Tree
from bot.repair.draft import Files
from pipelines.secrets import environment_without_secrets
from pipelines.shell import run_logged

_SETTINGS = {
    *("pyproject.toml", "ruff.toml", ".ruff.toml", "setup.cfg", "tox.ini", ".isort.cfg"),
    *(".pre-commit-config.yaml", ".lintrunner.toml"),
}
_RUFF = rb"tool\.ruff|ruff\.toml|ruff-format|ruff_format"
#: What shows that the project has a tool, and how to run it on a folder.
_TOOLS = [
    (_RUFF, ["ruff", "check", "--quiet", "--no-cache", "--fix-only", "--fixable", "I"]),
    (rb"\[(tool[.:])?isort\]|id: isort|\.isort\.cfg", ["isort", "--quiet"]),
    (_RUFF, ["ruff", "format", "--quiet", "--no-cache"]),
    (rb"tool\.black|id: black|black_isort", ["black", "--quiet"]),
]
_SECONDS = 120


def formatted(files: Files, tree: Tree) -> Files:
    """A tool is applied only to new files, and to those that it left alone before the edit."""
    python = {path: text for path, text in files.items() if text and path.endswith(".py")}
    folders = {folder for path in python for folder in PurePosixPath(path).parents}
    candidates = (str(folder / name) for folder in folders for name in _SETTINGS)
    settings = tree.read(path for path in candidates if path in tree.entries)
    said = b"\n".join([*settings.values(), *map(str.encode, settings)])
    before = tree.read(python)
    for sign, command in _TOOLS:
        if re.search(sign, said) and shutil.which(command[0]):
            old, new = _through(command, tree, settings, [before, python])
            python |= {path: new[path] for path in python if old.get(path) == before.get(path)}
    return {**files, **python}


def _through(
    command: list[str], tree: Tree, settings: Mapping[str, bytes], sides: list[dict[str, bytes]]
) -> list[dict[str, bytes]]:
    # Tools tell the project's own imports from others by the packages that they see.
    packages = [path for path in tree.entries if path.endswith("/__init__.py")]
    outline = dict.fromkeys((path for path in packages if path.count("/") <= 2), b"")
    results = []
    for files in sides:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "project")
            for path, content in {**outline, **settings, **files}.items():
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(content)
            env, log = environment_without_secrets(), Path(scratch, "log")
            run_logged([*command, "."], cwd=root, env=env, log=log, timeout_seconds=_SECONDS)
            results.append({path: (root / path).read_bytes() for path in files})
    return results

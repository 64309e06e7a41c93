"""Keeps a job from changing the user's installed packages, or else notices that it did."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from pipelines.cache import last_change
from pipelines.environments.host import Host
from pipelines.errors import UserError
from pipelines.shell import run_logged

#: These need more rights than a user namespace leaves them.
_PRIVILEGED = re.compile(r"\b(sudo|doas|podman|apptainer|singularity|snap)\b")
#: apt's own record would fall out of step with it.
_SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")
_MAX_NAMED = 5


class Protection:
    def __init__(self, host: Host, scratch: Path, commands: str, env: Mapping[str, str]) -> None:
        self._folders = _installed_folders(host)
        #: For `run_logged`. None where the job gets no namespaces.
        self.layers: dict[str, str] | None = None
        wanted = not (os.environ.get("BOT_NO_NAMESPACES") or _PRIVILEGED.search(commands))
        if wanted and sys.platform == "linux":
            self.layers = _working_layers(self._folders, scratch, env)
        self._before = self._states()

    def as_seen(self, folder: str) -> list[str]:
        """Where the files are that the job saw in this folder, the uppermost place first."""
        layer = (self.layers or {}).get(os.path.realpath(folder))
        return [f"{layer}/upper", folder] if layer else [folder]

    def check(self) -> list[str]:
        """Raises if the job changed an installed package. Returns a note on any that it added."""
        now = self._states()
        if changed := [path for path, state in self._before.items() if now.get(path) != state]:
            raise UserError(
                f"your own installed packages changed while it ran: {_named(changed)}. "
                "Reinstall them. A job must install its own copy of a package to patch it"
            )
        added = [path for path in now if path not in self._before]
        return [f"It left files among your own packages: {_named(added)}."] if added else []

    def _states(self) -> dict[Path, int]:
        exposed = self._folders if self.layers is None else ()
        paths = (path for folder in exposed for path in folder.iterdir())
        return {path: last_change(path) for path in paths if path.name != "__pycache__"}


def _named(paths: list[Path]) -> str:
    first = sorted(paths)[:_MAX_NAMED]
    return f"{', '.join(path.name for path in first)} in {first[0].parent}"


def _installed_folders(host: Host) -> list[Path]:
    folders = {Path(site).resolve() for site in host.sites} - {_SYSTEM_PACKAGES}
    scripts = Path(host.executable).parent
    if scripts.with_name("pyvenv.cfg").exists():
        folders.add(scripts.resolve())
    outermost = (folder for folder in folders if folders.isdisjoint(folder.parents))
    return sorted(folder for folder in outermost if os.access(folder, os.W_OK))


def _working_layers(
    folders: list[Path], scratch: Path, env: Mapping[str, str]
) -> dict[str, str] | None:
    layers = {str(folder): f"{scratch}/layers/{index}" for index, folder in enumerate(folders)}
    for layer in layers.values():
        for part in ("upper", "work"):
            Path(layer, part).mkdir(parents=True)
    status = run_logged(["true"], cwd=scratch, env=env, log=Path(os.devnull), layers=layers)
    return layers if status == 0 else None

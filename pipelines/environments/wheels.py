"""Published wheels, unpacked into the cache."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path

from pipelines.cache import cached_folder, digest
from pipelines.environments.host import Host, operating_system
from pipelines.progress import working
from pipelines.uv import run_uv


def install_into(folder: Path, *args: str | Path, python: str | Path = sys.executable) -> None:
    """Wheels only: a source distribution would run upstream's code, and compile for minutes."""
    options = ("-q", "--only-binary", ":all:", "--python", python, "--target", folder)
    # By default uv links files to its cache, and so to the user's other environments.
    run_uv("pip", "install", "--link-mode=copy", *options, *args)


def install_alone(requirement: str) -> Path:
    """A folder with the package and what it needs, for this Python's `PYTHONPATH`."""
    key = digest(requirement, sysconfig.get_config_var("SOABI"), operating_system())
    return cached_folder("wheels", key, lambda folder: install_into(folder, requirement))


def install_release(requirement: str, host: Host) -> Path:
    """A folder with just this package."""

    def install(folder: Path) -> None:
        with working(f"Installing {requirement}"):
            install_into(folder, "--no-deps", requirement, python=host.executable)

    return cached_folder("wheels", digest(requirement, host.platform, "no dependencies"), install)

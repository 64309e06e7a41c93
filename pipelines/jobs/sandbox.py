"""A job's own Python: the user's packages, with the overlay on top and room to install more."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Collection
from pathlib import Path

from pipelines.cache import cache_root
from pipelines.environments.host import Host
from pipelines.environments.overlay import Overlay
from pipelines.errors import UserError
from pipelines.secrets import environment_without_secrets

#: Each would send an install, or an import, past the job's own environment.
_DROPPED_VARIABLES = (
    *("PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_USER", "PIP_PYTHON", "UV_PYTHON"),
    *("UV_PROJECT_ENVIRONMENT", "UV_SYSTEM_PYTHON", "PYTEST_CURRENT_TEST", "BOT_SHARD", "OLDPWD"),
)
_START = "import bot_job_site; bot_job_site.activate()\n"


class Sandbox:
    def __init__(self, folder: Path, host: Host, overlay: Overlay | None) -> None:
        self.folder, self.host, self.overlay = folder, host, overlay
        self.prefix, self.hooks = folder / "python", folder / "hooks"
        self.python = self.prefix / "bin/python"

    def create(
        self,
        *,
        checkout: Path,
        worktree: Path,
        results: Path,
        shard: tuple[int, int] | None,
        only: Collection[str],
    ) -> dict[str, str]:
        """Set it up, and return the environment variables that lead into it."""
        env = environment_without_secrets()
        env = {name: value for name, value in env.items() if name not in _DROPPED_VARIABLES}
        command = [self.host.executable, "-I", "-m", "venv", "--without-pip", str(self.prefix)]
        done = subprocess.run(command, capture_output=True, text=True, env=env)
        if done.returncode:
            raise UserError(f"{self.host.executable} cannot make an environment: {done.stderr}")
        overlay, scripts = self.overlay, Path(self.host.executable).parent
        own_folders: list[str | Path] = [
            *self.host.sites,
            scripts,
            cache_root(),
            self.folder,
            worktree,
        ]
        self._write_hooks(
            {
                "checkout": str(checkout),
                "not_checkout": [str(Path(folder).resolve()) for folder in own_folders],
                "worktree": str(worktree),
                "results": str(results),
                "prefix": str(self.prefix),
                "sites": self.host.sites,
                "abi": self.host.abi,
                "module": overlay and overlay.module,
                "package": overlay and str(overlay.package),
                "needs": overlay and str(overlay.needs),
                "version": overlay and overlay.version,
                "shard": shard,
                "only": sorted(only),
            }
        )
        self._write_scripts()
        python_path = filter(None, [str(self.hooks), env.get("PYTHONPATH")])
        return env | {
            "PATH": f"{self.prefix / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}",
            "PYTHONPATH": os.pathsep.join(python_path),
            "VIRTUAL_ENV": str(self.prefix),
            "PWD": str(worktree),
            # Otherwise an old failure that prints a set reads differently in each run.
            "PYTHONHASHSEED": env.get("PYTHONHASHSEED", "0"),
            "BOT_RESULTS": str(results),
            **({"GITHUB_WORKSPACE": str(worktree)} if "GITHUB_WORKSPACE" in env else {}),
        }

    def ensure_pip(self, env: dict[str, str]) -> None:
        """uv makes environments without pip, and the next one on PATH installs somewhere else."""
        if self.host.version_of("pip"):
            return
        command = [str(self.python), "-m", "ensurepip", "--default-pip"]
        if subprocess.run(command, capture_output=True, env=env, cwd=self.folder).returncode:
            raise UserError(f"it uses pip, which {self.host.executable} lacks. Install pip there")

    def _write_hooks(self, settings: dict[str, object]) -> None:
        plugin = self.hooks / "bot_job-1.dist-info"
        plugin.mkdir(parents=True)
        (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: bot-job\nVersion: 1\n")
        (plugin / "entry_points.txt").write_text("[pytest11]\nbot_job = bot_job_pytest\n")
        for hook in Path(__file__).with_name("hooks").glob("bot_job_*.py"):
            shutil.copyfile(hook, self.hooks / hook.name)
        (self.hooks / "settings.json").write_text(json.dumps(settings))
        # Two ways in: a job may set its own PYTHONPATH, or name another Python by its path.
        (self.hooks / "sitecustomize.py").write_text(_START)
        site = next(self.prefix.glob("lib/*/site-packages"))
        (site / "bot_job.pth").write_text(f"{self.hooks}\n{_START}")

    def _write_scripts(self) -> None:
        """`pytest` and the like name the user's Python in their first line; these name ours."""
        for name, target in self.host.scripts.items():
            script = self.prefix / "bin" / Path(name).name
            if script.exists():
                continue
            module, _, function = (part.strip() for part in target.split("[")[0].partition(":"))
            program = (
                "import sys, importlib, operator; del sys.path[:not sys.path[0]]; "
                f"sys.argv[0] = {str(script)!r}; "
                f"sys.exit(operator.attrgetter({function!r})(importlib.import_module({module!r}))())"
            )
            script.write_text(
                f'#!/bin/sh\nexec {shlex.join([str(self.python), "-c", program])} "$@"\n'
            )
            script.chmod(0o755)

    def problem(self) -> str | None:
        """What the hooks saw that makes the results worthless."""
        reported = self.hooks / "problems"
        if reported.exists():
            return reported.read_text(errors="replace").splitlines()[0]
        if any(self.hooks.glob("unfinished-*")):
            return "pytest stopped before it had run every test"
        return None

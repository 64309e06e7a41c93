"""Installs the project's requirements on a runner."""

from __future__ import annotations

import subprocess
import sys

from bot.config import CONFIG_PATH, Config
from bot.events.project_jobs import find_jobs
from bot.git.checkout import Checkout
from pipelines.errors import UserError
from pipelines.progress import note
from pipelines.secrets import environment_without_secrets

#: A project that needs other actions keeps its steps here, and the workflows run them first.
OWN_STEPS = ".github/actions/bot-requirements/action.yml"
RUNNING_PYTHON = "{}.{}".format(*sys.version_info)


def install_requirements(checkout: Checkout, config: Config) -> None:
    """Run `setup` of [actions]. A project with neither that nor its own steps gets a guess."""
    command = config.actions.setup
    if not (command or (checkout.root / OWN_STEPS).exists()):
        command = find_jobs(checkout.tree(), RUNNING_PYTHON).setup
    note(command)
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    done = subprocess.run(shell, cwd=checkout.root, env=environment_without_secrets())
    if done.returncode:
        raise UserError(
            f"Installing the project's requirements exited with {done.returncode}. Set the right "
            f"command as `setup` under [actions] in {CONFIG_PATH}."
        )

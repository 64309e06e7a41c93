"""The environment of the `regenerate` commands, in which the new revision is the one imported."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.environments import host as hosts
from pipelines.environments.build import BuildError
from pipelines.environments.content import import_name
from pipelines.jobs.runner import Subject, environment_for
from pipelines.progress import note
from pipelines.secrets import environment_without_secrets


@contextmanager
def generator_environment(subject: Subject, tree: Path) -> Iterator[dict[str, str]]:
    """A job's variables. If the revision does not build, its import fails instead.

    Many generators read only upstream's sources, and none may read the version that is installed.
    """
    try:
        subject.overlay(hosts.describe(hosts.python_on_path()))
    except BuildError as error:
        why = f"{subject.label} does not build: {error}"
    else:
        with environment_for(subject, tree) as env:
            yield env
        return
    note(f"warning: the regenerate commands cannot import it, since {why}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"{import_name(subject.package)}.py").write_text(f"raise ImportError({why!r})")
        paths = filter(None, [folder, os.environ.get("PYTHONPATH")])
        yield environment_without_secrets() | {"PYTHONPATH": os.pathsep.join(paths)}

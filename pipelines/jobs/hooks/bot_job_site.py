"""Runs as every Python process of a job starts, and leads it to the code under test."""

from __future__ import annotations

import atexit
import importlib.util
import json
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
settings: dict[str, Any] = {}


def report(problem: str) -> None:
    """Tell the runner why this job's results prove nothing."""
    with (_HERE / "problems").open("a") as file:
        print(problem, file=file)


def _in_worktree(location: str) -> str:
    """Where a path into the user's checkout is in the commit under test."""
    checkout = Path(settings["checkout"])
    path = Path(location).resolve()
    if not path.is_relative_to(checkout) or not Path(location).is_absolute():
        return location
    # Environments and caches often live inside the checkout, and are no part of it.
    own = (sys.prefix, sys.base_prefix, *settings["not_checkout"])
    if any(path.is_relative_to(f) for f in own if not checkout.is_relative_to(f)):
        return location
    return str(settings["worktree"] / path.relative_to(checkout))


def _redirected(find_spec: Callable[..., Any]) -> Callable[..., Any]:
    def find(name: str, *args: Any, **kwargs: Any) -> Any:
        spec = find_spec(name, *args, **kwargs)
        if spec is None or not spec.has_location or _in_worktree(spec.origin) == spec.origin:
            return spec
        moved = Path(_in_worktree(spec.origin))
        return importlib.util.spec_from_file_location(name, moved) if moved.exists() else spec

    return find


def _check_imports() -> None:
    for name, module in list(sys.modules.items()):
        try:  # not through getattr, which would wake lazy modules
            facts = object.__getattribute__(module, "__dict__")
        except AttributeError:
            continue
        file = facts.get("__file__")
        if not isinstance(file, str):
            continue
        if name == settings["module"] and not Path(file).is_relative_to(settings["package"]):
            if not settings["version"] or facts.get("__version__") != settings["version"]:
                report(f"it imported {name} from {file}, not the pinned one")
        elif file.startswith(settings["checkout"]) and _in_worktree(file) != file:
            report(f"it imported {name} from your checkout ({file}), not from the tested commit")
            return


def activate() -> None:
    if settings:
        return
    settings.update(json.loads((_HERE / "settings.json").read_text()))
    if settings["package"] and sysconfig.get_config_var("SOABI") == settings["abi"]:
        sys.path.insert(0, settings["package"])
        # What the job's setup installs comes before what the package needs.
        in_job_environment = sys.prefix == settings["prefix"]
        sys.path.insert(len(sys.path) if in_job_environment else 1, settings["needs"])
    if sys.prefix == settings["prefix"]:
        for folder in settings["sites"]:
            site.addsitedir(folder)
    sys.path[:] = map(_in_worktree, sys.path)
    for finder in sys.meta_path:
        if "editable" in f"{finder.__module__} {finder!r}".lower():
            finder.find_spec = _redirected(finder.find_spec)  # type: ignore[method-assign]
    atexit.register(_check_imports)

"""Run by the user's Python, of any version: prints what is installed in it."""

from __future__ import annotations

import json
import platform
import site
import sys
import sysconfig
from importlib import metadata
from pathlib import Path


def describe() -> dict[str, object]:
    sites = [*site.getsitepackages(), site.getusersitepackages()]
    sites = [folder for folder in dict.fromkeys(sys.path) if folder in sites]
    versions, scripts = {}, {}
    for package in reversed(list(metadata.distributions(path=sites))):
        facts = package.metadata
        if not facts or not facts["Name"]:
            continue
        versions[facts["Name"]] = facts["Version"]
        for entry in package.entry_points:
            if entry.group == "console_scripts":
                scripts[entry.name] = entry.value
    return {
        "executable": sys.executable,
        "python_version": platform.python_version(),
        "abi": sysconfig.get_config_var("SOABI"),
        "sites": sites,
        "site_times": [Path(folder).stat().st_mtime for folder in sites],
        "versions": versions,
        "scripts": scripts,
    }


if __name__ == "__main__":
    print(json.dumps(describe()))

"""Laid over the user's packages: the pinned package, and whatever it needs that they lack."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from pipelines.cache import cached_folder, digest
from pipelines.environments.commits import Source, install_commit
from pipelines.environments.content import import_name
from pipelines.environments.host import Host
from pipelines.environments.wheels import install_into, install_release
from pipelines.revision import Revision
from pipelines.uv import UvError, run_uv


@dataclass(frozen=True)
class Overlay:
    #: The top-level module that must be imported from `package`.
    module: str
    package: Path
    needs: Path
    #: Set for a published wheel, which a job may also install by itself.
    version: str | None

    @property
    def installed_version(self) -> str | None:
        found = metadata.distributions(path=[str(self.package)])
        return next((distribution.version for distribution in found), None)


def overlay_for(package: str, revision: Revision, source: Source, host: Host) -> Overlay | None:
    """None for a dependency that is no Python package."""
    package = package.removesuffix("-weekly")
    if revision.kind == "commit":
        buildable = {"pyproject.toml", "setup.py"} & source.tree_listing(revision.name).keys()
        if not buildable and package != "onnx":
            return None
        site, version = install_commit(package, revision, source, host), None
    else:
        name = f"{package}-weekly" if revision.kind == "weekly" else package
        site, version = install_release(f"{name}=={revision.version}", host), revision.version
    return Overlay(_top_module(site, package), site, _install_needs(site, host), version)


def _top_module(site: Path, package: str) -> str:
    found = [path.parent.name for path in site.glob("*/__init__.py")]
    found += [path.stem for path in site.glob("*.py")]
    expected = import_name(package)
    if expected in found or not found:
        return expected
    return min(found, key=lambda name: (name.startswith("_"), name))


def _install_needs(site: Path, host: Host) -> Path:
    lines = [
        line for dist in metadata.distributions(path=[str(site)]) for line in dist.requires or ()
    ]
    requirements = [item for item in map(Requirement, lines) if host.needs(item)]

    def install(folder: Path) -> None:
        if all(map(host.satisfies, requirements)):
            return
        resolved = map(Requirement, _resolve(requirements, host))
        if lacking := [str(item) for item in resolved if not host.satisfies(item)]:
            install_into(folder, "--no-deps", *lacking, python=host.executable)

    key = digest(sorted(map(str, requirements)), host.abi, host.versions)
    return cached_folder("needs", key, install)


def _resolve(requirements: list[Requirement], host: Host) -> list[str]:
    """Versions that meet the requirements, moving as few of the user's packages as possible."""
    wanted = [str(item) for item in requirements]
    kept = [f"{r.name}=={host.version_of(r.name)}" for r in requirements if host.satisfies(r)]
    with tempfile.TemporaryDirectory() as scratch:
        # uv prefers the versions already in its output file.
        preferred = Path(scratch, "versions.txt")
        preferred.write_text("".join(f"{name}=={v}\n" for name, v in host.versions.items()))
        options = ("--no-header", "--no-annotate", "-q", "--only-binary", ":all:")
        command = ("pip", "compile", "-", *options, "-p", host.executable, "-o", preferred)
        try:
            run_uv(*command, stdin="\n".join(wanted + kept))
        except UvError:
            run_uv(*command, stdin="\n".join(wanted))
        return preferred.read_text().split()

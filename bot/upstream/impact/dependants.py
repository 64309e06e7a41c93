"""Installed packages that use a name which the dependency removed, and the release that stops."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata

from packaging.utils import canonicalize_name

from bot.git.checkout import Tree
from bot.upstream.impact.finding import Impact, Place
from bot.upstream.impact.python_api import ApiDiff
from bot.upstream.impact.python_use import PythonFile
from bot.upstream.impact.search import sources_holding
from bot.upstream.index import newest_on_index
from pipelines.environments import host as hosts
from pipelines.environments.wheels import install_release
from pipelines.errors import UserError

_MOST_RELEASES_READ = 6
_NAMES_PACKAGES = (".txt", ".in", ".toml", ".cfg", ".py")
_TESTS = re.compile(r"(^|/)(tests?/|test_[^/]*$)|_test\.py$")


@dataclass(frozen=True)
class Dependant:
    name: str
    version: str
    removed: list[str]
    #: The lowest of the newest releases that use no removed name.
    mended_in: str | None
    #: Where the project names the package.
    places: list[Place]

    @property
    def impact(self) -> Impact:
        later = (
            f"{self.mended_in} does not" if self.mended_in else "no later release is clear of it"
        )
        detail = f"{', '.join(self.removed)}; {later}"
        what = f"{self.name} {self.version}"
        impact = Impact("package", what, "uses a removed name", self.places, detail)
        if self.mended_in:
            impact.replacements[what] = self.mended_in
        return impact


def broken_dependants(tree: Tree, diff: ApiDiff) -> Iterator[Dependant]:
    """Of the packages that the project names, those installed for the Python on PATH."""
    host = hosts.describe(hosts.python_on_path())
    needs = re.compile(rf"{diff.package}(?![\w.-])[^;]*(;(?!.*extra).*)?$", re.IGNORECASE)
    for installed in metadata.distributions(path=host.sites):
        if not any(map(needs.match, installed.requires or ())):
            continue
        name, version = canonicalize_name(installed.name), installed.version
        places = _mentions(tree, name)
        if places and (removed := _removed_names([installed], diff)):
            yield Dependant(name, version, removed, _mended_in(name, version, diff, host), places)


def _mentions(tree: Tree, name: str) -> list[Place]:
    """Where the project requires or imports the package."""
    word = name.replace("-", "[-_.]")
    mention = re.compile(rf"""(?im)(?:^|["']|from |import ){word}(?: *[<>=~!;"'[.,]| +[ai]| *$)""")
    spellings = {name, name.replace("-", "_")}
    return [
        (source.path, source.line_at(match.start()))
        for source in sources_holding(tree, *spellings, ending=_NAMES_PACKAGES)
        if (match := mention.search(source.code))
    ]


def _removed_names(packages: Iterable[metadata.Distribution], diff: ApiDiff) -> list[str]:
    paths = [path for package in packages for path in package.files or ()]
    sources = [p for p in paths if p.suffix == ".py" and not _TESTS.search(str(p))]
    contents = ((str(p), p.read_binary()) for p in sources if p.locate().exists())  # type: ignore[attr-defined]
    mentioning = (item for item in contents if diff.package.encode() in item[1])
    breaks = (
        found
        for content in diff.affected(mentioning).values()
        for found in diff.breaks(PythonFile(content, diff.package), content)
    )
    return sorted({found.what for found in breaks if found.change == "removed"})


def _mended_in(name: str, version: str, diff: ApiDiff, host: hosts.Host) -> str | None:
    """Walks down from the newest release, for as long as each is clear."""
    clear = None
    with suppress(UserError):  # the index does not answer, or does not have the package
        for _ in range(_MOST_RELEASES_READ):
            between = f">{version}" + (f",<{clear}" if clear else "")
            release = newest_on_index(name, between, prereleases=False)
            if release is None:
                break
            folder = install_release(f"{name}=={release}", host)
            if _removed_names(metadata.distributions(path=[str(folder)]), diff):
                break
            clear = release
    return clear

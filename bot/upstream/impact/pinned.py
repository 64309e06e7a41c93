"""This repository's other pins, against upstream's new floors and its new opset and IR."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bot.git.checkout import Tree
from bot.pins import places, runtimes
from bot.pins.reading import read_sources
from bot.pins.source import Source
from bot.upstream.impact.finding import Impact, Place
from bot.upstream.requirements import Floor
from bot.upstream.spec import SpecDiff

_RUNTIME = "(?:" + "|".join(name.replace("-", "[-_]") for name in runtimes.PACKAGES) + ")"
_PYTHON = "(?:requires-python|python_requires)"
_FILES = re.compile(
    r"(?:requirements|constraints)[^.]*(?:\.[\w-]+)*\.(?:txt|in)$"
    r"|(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|tox\.ini|(?:uv|poetry|pdm)\.lock"
    r"|(?:environment|meta)[^/]*\.ya?ml|dockerfile[^/]*)$|^\.github/workflows/",
    re.IGNORECASE,
)
_CLAUSE = r"(?:[=<>~!]=|[<>]) *\d[\w.*+]*"


class _Limit(NamedTuple):
    specifier: SpecifierSet
    place: Place


def _limits(tree: Tree, name: str, *, locks: bool) -> Iterator[_Limit]:
    """Each place that limits the versions of a package, whose name is a regular expression."""
    written = re.compile(
        rf"""(?i){name}(?:\[[\w, -]*\])? *(?:= *["']?(?=[<>~=]=? *\d))?"""
        rf"({_CLAUSE}(?: *, *{_CLAUSE})*)"
        rf"""|{name}(?:" *\nversion| *) = "(\d[\w.]*)"(?!\S)"""
    )
    paths = [p for p in tree.entries if _FILES.search(p) and (locks or not p.endswith(".lock"))]
    for source in read_sources(tree, paths):
        for match in written.finditer(source.code) if written.search(source.plain) else ():
            is_whole = not re.match(r"[\w.-]", source.code[match.start() - 1 : match.start()])
            if is_whole and not _is_for_one_row(source, match.start()):
                with suppress(InvalidSpecifier):
                    place = (source.path, source.line_at(match.start()))
                    yield _Limit(SpecifierSet(match[1] or f"=={match[2]}"), place)


def _is_for_one_row(source: Source, offset: int) -> bool:
    """Older rows of CI are meant to be old, and the newest row moves with the bump."""
    if source.name.endswith((".yml", ".yaml")):
        node = source.node_at(offset)
        return node is not None and "matrix" in node.path
    is_factor = source.name == "tox.ini" and ": " in places.text_before(source, offset)
    return is_factor or places.names_oldest(source.path)


def _allowed(ours: SpecifierSet, theirs: SpecifierSet, also: SpecifierSet) -> set[str]:
    """Versions that fit the first two, tried at and just past each bound of all three."""
    bounds = {clause.version.removesuffix(".*") for clause in (*ours, *theirs, *also)}
    trials = {"0", *bounds, *(f"{b}.0.0.1" for b in bounds if b.replace(".", "").isdigit())}
    return set((ours & theirs).filter(trials, prereleases=True))


def floor_impact(tree: Tree, floors: Sequence[Floor]) -> Iterator[Impact]:
    for package, before, after in floors:
        if not after:
            continue
        try:
            old, new = SpecifierSet(before or ""), SpecifierSet(after)
        except InvalidSpecifier:
            continue
        name = _PYTHON if package == "python" else package.replace("-", "[-_.]")
        found = []
        # A lock file is refreshed with the bump, so only what people wrote can be in the way.
        for ours, place in _limits(tree, name, locks=False):
            was, now = _allowed(ours, old, new), _allowed(ours, new, old)
            # A project must run on every Python that it names, and on any one version of a package.
            if was - now if package == "python" else was and not now:
                found.append(place)
        if found:
            yield Impact("requirement", package, "floor raised", found, after)


def runtime_impact(tree: Tree, spec: SpecDiff) -> Iterator[Impact]:
    rose = [
        (column, f"{label} {new}", new)
        for column, (label, (old, new)) in enumerate(
            [("Opset", spec.opset), ("IR", spec.ir_version)]
        )
        if old and new and new > old
    ]
    for version, (label, used_at) in sorted(_runtimes_in_use(tree).items()) if rose else ():
        limits = runtimes.limits_of(version)
        for column, what, value in reversed(rose):
            if limits and value > limits[column]:
                detail = f"{label} reads nothing past {limits[column]}"
                yield Impact("runtime", what, "ahead of onnxruntime", used_at, detail)


def _runtimes_in_use(tree: Tree) -> dict[str, tuple[str, list[Place]]]:
    """By version: its name, and the places that hold the project to it. Else the installed one."""
    found: dict[str, tuple[str, list[Place]]] = {}
    for ours, place in _limits(tree, _RUNTIME, locks=True):
        if version := _newest_runtime(ours):
            label = "onnxruntime " + ".".join(version.split(".")[:2])
            found.setdefault(version, (label, []))[1].append(place)
    if not found and (installed := runtimes.installed_runtime()):
        found[installed] = (f"the installed onnxruntime {installed}", [])
    return found


def _newest_runtime(specifier: SpecifierSet) -> str | None:
    """A version of the newest series that is allowed. None if there is no cap."""
    if specifier.contains("1.999.0"):
        return None
    trials = (f"1.{minor}.{patch}" for minor in range(99, -1, -1) for patch in range(6))
    return next(filter(specifier.contains, trials), None)

"""This repository's other pins, against upstream's new floors and its new opset and IR."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from bot.git.checkout import Tree
from bot.pins.finding import read_sources
from bot.upstream.impact.finding import Impact, Place
from bot.upstream.requirements import Floor
from bot.upstream.spec import SpecDiff

#: The last minor version of onnxruntime 1.x with these limits: (opset, IR). Each was measured by
#: loading a one-node model into the published wheel.
_RUNTIME_LIMITS = {
    16: (19, 9),
    17: (20, 9),
    20: (21, 10),
    22: (22, 10),
    23: (23, 11),
    24: (25, 13),
    31: (26, 13),
    32: (28, 14),
}
_RUNTIME = r"onnxruntime(?:[-_](?:gpu|directml|openvino|training|qnn|rocm))?"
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
            if not re.match(r"[\w.-]", source.code[match.start() - 1 : match.start()]):
                with suppress(InvalidSpecifier):
                    place = (source.path, source.line_at(match.start()))
                    yield _Limit(SpecifierSet(match[1] or f"=={match[2]}"), place)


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
        places = []
        # A lock file is refreshed with the bump, so only what people wrote can be in the way.
        for ours, place in _limits(tree, name, locks=False):
            was, now = _allowed(ours, old, new), _allowed(ours, new, old)
            # A project must run on every Python that it names, and on any one version of a package.
            if was - now if package == "python" else was and not now:
                places.append(place)
        if places:
            yield Impact("requirement", package, "floor raised", places, after)


def runtime_impact(tree: Tree, spec: SpecDiff) -> Iterator[Impact]:
    rose = [
        (column, f"{label} {new}", new)
        for column, (label, (old, new)) in enumerate(
            [("Opset", spec.opset), ("IR", spec.ir_version)]
        )
        if old and new and new > old
    ]
    pinned: dict[int, list[Place]] = {}
    for ours, place in _limits(tree, _RUNTIME, locks=True) if rose else ():
        if (minor := _newest_runtime(ours)) is not None:
            pinned.setdefault(minor, []).append(place)
    for minor, places in sorted(pinned.items()):
        limits = next(limits for last, limits in _RUNTIME_LIMITS.items() if minor <= last)
        for column, what, value in reversed(rose):
            if value > limits[column]:
                detail = f"onnxruntime 1.{minor} reads nothing past {limits[column]}"
                yield Impact("runtime", what, "ahead of onnxruntime", places, detail)


def _newest_runtime(specifier: SpecifierSet) -> int | None:
    """The highest minor version allowed. None if that is past those whose limits are known."""
    last = max(_RUNTIME_LIMITS)
    for minor in [999, *range(last + 1, -1, -1)]:
        if any(specifier.contains(f"1.{minor}.{patch}") for patch in range(6)):
            return minor if minor <= last else None
    return None

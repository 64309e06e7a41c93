"""One pass over the files that mention the dependency, and the commit behind each finding."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from bot.git.checkout import Tree
from bot.pins.finding import read_sources
from bot.text import plural
from bot.upstream.api import Api
from bot.upstream.impact.finding import Impact, Place, in_order
from bot.upstream.impact.operators import operator_changes, operator_mentions
from bot.upstream.impact.paths import PathMentions, blame_path, removed_paths
from bot.upstream.impact.python_api import api_impact, blame_name
from bot.upstream.impact.python_use import rough_uses
from bot.upstream.requirements import REQUIREMENT_FILES, changed_floors, declared_in
from bot.upstream.snapshot import GitSnapshot, Snapshot
from bot.upstream.source import Upstream
from bot.upstream.spec_history import spec_steps
from pipelines.git import GitError

if TYPE_CHECKING:
    from bot.upstream.changes import Changes

_PROSE_OR_DATA = re.compile(
    r"\.(?:md|rst|html|svg|csv|log|lock|ipynb|patch|diff|expect)$|(?:^|/)node_modules/", re.I
)
_BACKEND_TESTS = "onnx.backend.test.BackendTest"
_TEST_DATA = re.compile(r"onnx/backend/test/data/\w+/test_\w+")


def assess(
    upstream: Upstream, changes: Changes, old: Snapshot, new: Snapshot, tree: Tree
) -> list[Impact]:
    package = upstream.package.replace("-", "_")
    # A checkout lacks the generated files of a wheel, and a wheel lacks most of a checkout.
    alike = isinstance(old, GitSnapshot) == isinstance(new, GitSnapshot)
    gone = removed_paths(old.listing, new.listing) if alike else set()
    paths, operators = PathMentions(package, gone, tree.entries), operator_changes(changes.spec)
    names = {operator.name for operator in operators}
    path_places: dict[str, list[Place]] = defaultdict(list)
    operator_places: dict[str, list[Place]] = defaultdict(list)
    used: dict[str, set[str]] = {}
    suites: list[Place] = []
    for source in read_sources(tree, _files_mentioning(tree, package)):
        for path, line in paths.find(source):
            path_places[path].append((source.path, line))
        for name, line in operator_mentions(source, names):
            operator_places[name].append((source.path, line))
        if source.path.endswith(".py"):
            uses = rough_uses(source.plain, package)
            used[source.path] = {use.dotted for use in uses}
            suites += [(source.path, use.line) for use in uses if use.dotted == _BACKEND_TESTS]

    impacts: list[Impact] = []
    commits = [commit for commit in changes.commits if not commit.cancelled_by]
    if any(used.values()) and (alike or isinstance(old, GitSnapshot)):
        blame = partial(blame_name, upstream.mirror, commits) if commits else lambda *_: None
        impacts += api_impact(tree, package, used, (Api(old, package), Api(new, package)), blame)
    for path, places in sorted(path_places.items()):
        commit = blame_path(commits, path)
        impacts.append(Impact("path", path, "removed", in_order(places), commit=commit))
    impacts += _pinned(upstream, changes, tree)
    if suites:
        impacts += _backend_tests(changes, gone, in_order(suites))
    for operator, impact in operators.items():
        if operator.name in operator_places:
            impact.places = in_order(operator_places[operator.name])
            impacts.append(impact)
    _blame_spec(upstream, changes, impacts)
    return impacts


def _backend_tests(changes: Changes, gone: set[str], places: list[Place]) -> Iterator[Impact]:
    """A project that runs upstream's own suite gains and loses tests with the bump."""
    if added := dict.fromkeys(operator.name for operator in changes.spec.added):
        yield Impact("tests", _BACKEND_TESTS, "new operators", places, ", ".join(added))
    if lost := sum(1 for path in gone if _TEST_DATA.fullmatch(path)):
        yield Impact("tests", _BACKEND_TESTS, "test data removed", places, plural(lost, "test"))


def _files_mentioning(tree: Tree, package: str) -> list[str]:
    options = ("-l", "-z", "-I", "-F", "--no-color", "--no-recurse-submodules", "--full-name")
    spellings = (f"-e{word}" for word in {package, package.upper()})
    try:
        listing = os.fsdecode(tree.git.raw("grep", *options, *spellings, tree.commit, "--", ":/"))
    except GitError as error:
        if error.stderr:
            raise
        listing = ""  # nothing matched
    found = {row.removeprefix(f"{tree.commit}:") for row in listing.split("\0")}
    # In a folder such as torch/onnx, a file can emit operators without naming ONNX.
    found |= {path for path in tree.entries if f"{package}/" in path and path.endswith(".py")}
    return sorted(path for path in found if not _PROSE_OR_DATA.search(path))


def _pinned(upstream: Upstream, changes: Changes, tree: Tree) -> Iterator[Impact]:
    spec = changes.spec
    if not changes.requirements and len({*spec.opset}) == len({*spec.ir_version}) == 1:
        return
    from bot.upstream.impact.pinned import floor_impact, runtime_impact  # slow to import

    yield from runtime_impact(tree, spec)
    for impact in floor_impact(tree, changes.requirements):
        impact.commit = _blame_floor(upstream, changes, impact.what)
        yield impact


def _blame_floor(upstream: Upstream, changes: Changes, package: str) -> str | None:
    edits = [
        (commit.sha, path, commit.files[path])
        for commit in changes.commits
        for path in REQUIREMENT_FILES
        if path in commit.files
    ]
    if not edits:
        return None
    blobs = upstream.mirror.read_blobs(blob for *_, change in edits for blob in change if blob)
    for sha, path, change in edits:
        was, now = (declared_in({path: blobs.get(blob or "", b"")}) for blob in change)
        if any(floor.package == package for floor in changed_floors(was, now)):
            return sha
    return None


def _blame_spec(upstream: Upstream, changes: Changes, impacts: list[Impact]) -> None:
    """A new version is not traced: it breaks nobody by itself, and tracing reads many files."""
    waiting = {
        impact.what: impact
        for impact in impacts
        if impact.kind in ("runtime", "operator") and impact.change != "new version"
    }
    if not (waiting and changes.commits):
        return
    operators = any(impact.kind == "operator" for impact in waiting.values())
    for commit, diff in spec_steps(upstream.mirror, changes.commits, operators=operators):
        names = [str(operator) for operator in (*diff.removed, *diff.altered)]
        for label, (before, after) in (("Opset", diff.opset), ("IR", diff.ir_version)):
            names += [f"{label} {after}"] * (before != after)
        for name in waiting.keys() & names:
            waiting.pop(name).commit = commit.sha
        if not waiting:
            return

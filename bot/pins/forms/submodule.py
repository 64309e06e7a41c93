"""A git submodule, initialised or not."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from bot.git.checkout import SUBMODULE_MODE, Tree
from bot.git.repository import read_submodules
from bot.pins.pin import VERSION, Pin, Slot, commit_of, is_commit, tag_writer
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from pipelines.revision import Revision
from pipelines.secrets import without_credentials
from pipelines.worktree import submodule_url

NAME = "submodule"
MANIFEST = ".gitmodules"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if source.path != MANIFEST:
        return
    for name, settings in _sections(source.tree).items():
        path, url = settings.get("path", "").rstrip("/"), settings.get("url", "")
        if any(subject.is_meant(posixpath.basename(label), url) for label in (name, path)):
            yield from _pin(source, path, name, settings)


def at_path(tree: Tree, path: str) -> Iterator[Pin]:
    """The submodule that the configuration names, whatever it is called."""
    content = tree.read([MANIFEST]).get(MANIFEST, b"")
    sections = _sections(tree) if content else {}
    name = next((n for n, s in sections.items() if s.get("path", "").rstrip("/") == path), "")
    return _pin(Source(tree, MANIFEST, content), path, name, sections.get(name, {}))


def _sections(tree: Tree) -> dict[str, dict[str, str]]:
    return read_submodules(tree.read([MANIFEST])[MANIFEST])


def _pin(manifest: Source, path: str, name: str, settings: dict[str, str]) -> Iterator[Pin]:
    entry = manifest.tree.entries.get(path)
    if entry and entry.mode == SUBMODULE_MODE:
        url, branch = _absolute(manifest.tree, settings.get("url")), settings.get("branch")
        slots = tuple(_ref_as_branch(manifest, name))
        followed = None if branch == "." else branch
        yield Pin(path, 0, NAME, "commit", entry.object_id, url, followed, slots)


def _ref_as_branch(manifest: Source, name: str) -> Iterator[Slot]:
    """`branch = v1.16.0`, or a commit given as the branch, names the pin, so it moves too."""
    ref = rf"v{VERSION}|[0-9a-f]{{40}}"
    section = rf'"{re.escape(name)}"\s*\][^[]*?^[ \t]*(?i:branch)\s*=\s*"?({ref})(?![^\s"])'
    if not (match := re.search(section, manifest.code, re.MULTILINE)):
        return
    old = match[1]

    def write(target: Revision) -> str:
        if is_commit(old):
            return commit_of(target)
        return tag_writer(old)(target) if target.tag else old

    yield manifest.slot(match.span(1), write)


def _absolute(tree: Tree, url: str | None) -> str | None:
    """Git takes ./ and ../ from the origin's URL, or from the checkout if there is no origin."""
    if not url or not url.startswith(("./", "../")):
        return url
    base = tree.git.attempt("config", "--get", "remote.origin.url") or str(tree.git.path)
    return submodule_url(url, without_credentials(base))


FORM = Form(re.escape(MANIFEST), find)

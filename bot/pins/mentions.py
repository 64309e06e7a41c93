"""The safety net: whatever still ties the dependency to the old state, in any file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import chain

from packaging.version import Version

from bot.git.checkout import Tree
from bot.pins import places
from bot.pins.finding import NOT_OURS
from bot.pins.forms import lock
from bot.pins.reading import files_with, read_sources
from bot.pins.source import Source
from bot.pins.subject import Subject
from pipelines.revision import Revision

MAX_MENTIONS = 50
_NEAR = 80
_HISTORY = re.compile(r"(?:^|/)(?:change(?:log|s)|history|news|release[-_]?notes)[^/]*$")
#: A floor, or a comparison that holds for every later version too.
_COMPARED = re.compile(
    r"""(?:[<>]=?|!=|since|at.least|(?<![a-z])min\w*)[\s\w.]{0,20}?[\s("'v=:]*$"""
)
_ALONE = re.compile(r"""[\s"'-]*(?:[\w-]*(?:ver|tag|rev|ref)\w*["']? *[:=(]?)?[\s"'v]*""")
_PROSE = (".md", ".rst", ".ipynb", ".html", ".txt")


def mentions(
    tree: Tree,
    subject: Subject,
    old: Revision,
    edited: Mapping[str, Source],
    known: Collection[str],
) -> list[str]:
    """Each path:line, once the edits are made, that is not `known`. Code comes before prose."""
    words = [*_spellings(old)[-1:], *filter(None, [old.commit and old.commit[:7]])]
    paths = files_with(tree, words) if words else set()
    paths = {path for path in paths - edited.keys() if not _is_history(path)}
    found = []
    for source in chain(edited.values(), read_sources(tree, sorted(paths))):
        lines = () if lock.is_lock(source) else map(source.line_at, ties(source, subject, old))
        found += [(source.path, line) for line in sorted(set(lines))]
    found.sort(key=lambda at: (at[0].endswith(_PROSE) or places.is_example(at[0]), at))
    listed = (f"{path}:{line}" for path, line in found)
    return [place for place in listed if place not in known]


def _is_history(path: str) -> bool:
    is_installed_copy = NOT_OURS.search(path.lower()) and "readme" not in path.lower()
    return bool(_HISTORY.search(path.lower()) or is_installed_copy)


def _spellings(old: Revision) -> list[str]:
    """Longest first. 1.18.0 is also written 1.18."""
    if not old.version:
        return []
    number = Version(old.version)
    if old.kind == "weekly" or number.micro or old.version != number.base_version:
        return [old.version]
    return [f"{number.major}.{number.minor}.0", f"{number.major}.{number.minor}"]


def ties(source: Source, subject: Subject, old: Revision) -> Iterator[int]:
    """The offset of each use of the old commit, and of the old version as the dependency's."""
    text = source.plain
    if old.commit:
        spelt = re.finditer(rf"\b{old.commit[:7]}[0-9a-f]*", text)
        yield from (match.start() for match in spelt if old.commit.startswith(match[0]))
    if not subject.is_in(source.path, text):
        return
    versions = "|".join(map(re.escape, _spellings(old))) or "(?!)"
    for match in re.finditer(rf"(?<![\d.])(?:{versions})(?!\.?\d|\.dev)", text):
        before = text[max(match.start() - _NEAR, 0) : match.start()]
        is_compared = _COMPARED.search(before.rpartition("\n")[2].lower())
        if not is_compared and _is_ours(source, subject, before):
            yield match.start()


def _is_ours(source: Source, subject: Subject, before: str) -> bool:
    """Whether the last project named before a version is the dependency."""
    earlier, _, line = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", before).lower().rpartition("\n")
    if named := _last_named(subject, line):
        return named == "ours"
    # On a line of its own, a version belongs to the name above it, or to the file's folder.
    is_alone = _ALONE.fullmatch(line)
    in_our_folder = any(map(subject.is_named, source.path.split("/")[-3:-1]))
    above = _last_named(subject, earlier)
    return bool(is_alone) and (above == "ours" or (in_our_folder and not above))


def _last_named(subject: Subject, text: str) -> str | None:
    """Whether that is "ours" or "another". Any package that is given a version is another."""
    name = "[-_.]".join(map(re.escape, subject.package.split("-")))
    # A hyphen after the name starts a namesake, as in onnx-ir, unless a version follows.
    ours = rf"(?<![a-z0-9]){name}(?:[-_](?:weekly|ver\w*))?(?![a-z]|-[a-uw-z]|[_ ]runtime|_ir)"
    another = rf"[a-z0-9]*{name}[\w-]*|[a-z][\w-]*(?===)"
    found = list(re.finditer(f"(?P<ours>{ours})|(?P<another>{another})", text))
    return found[-1].lastgroup if found else None

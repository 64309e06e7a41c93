"""A pin, and the pieces of text that change when it moves."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pipelines.revision import Kind, Revision

VERSION = r"\d+(?:\.\d+){1,3}(?:[-.]?(?:a|b|rc)\d+)?(?:\.post\d+)?(?:\.dev\d+)?"
COMMIT = r"[0-9a-fA-F]{7,40}"
# What follows must not make it a longer version, a wildcard or a local version.
END = r"(?![\w+*]|\.[\w*])"

Span = tuple[int, int]
Writer = Callable[[Revision], str]


class CannotMove(Exception):
    """The pin has no way to name the target. The message completes "it cannot move: ..."."""


class Change(NamedTuple):
    """New text for some characters of a file."""

    path: str
    span: Span
    text: str


@dataclass(frozen=True)
class Slot:
    """Characters of a file, and what to put there for a target."""

    path: str
    span: Span
    write: Writer
    downloads: bool = False


class Cell(NamedTuple):
    """Another package that a row installs, and where its versions are written."""

    package: str
    span: Span
    #: Whether other rows use it too.
    is_shared: bool = False


class Piece(NamedTuple):
    """Text that belongs to one row, and what goes between it and a copy of it."""

    span: Span
    separator: str


@dataclass(frozen=True)
class Row:
    """One environment that CI tests: a row of a matrix, a tox factor or a nox parameter."""

    #: Rows of one matrix share it. Empty for an environment that stands alone.
    series: str = ""
    pythons: tuple[str, ...] = ()
    cells: tuple[Cell, ...] = ()
    #: What to copy to add a row like it. Empty if that cannot be done.
    pieces: tuple[Piece, ...] = ()
    #: Its name, where that spells the version.
    label: str = ""
    #: Whether other files call it by that name.
    is_called: bool = False
    #: Gives the edit that keeps some Pythons from a version, where the matrix can do that.
    exclude: Callable[[list[str], str], Change] | None = None


@dataclass(frozen=True)
class Pin:
    path: str
    line: int
    form: str
    kind: Kind
    value: str
    upstream: str | None = None
    branch: str | None = None
    slots: tuple[Slot, ...] = field(default=(), compare=False, repr=False)
    #: Where its value is written.
    offset: int = field(default=0, repr=False)
    marker: str = field(default="", compare=False, repr=False)
    row: Row | None = field(default=None, compare=False, repr=False)
    #: It is there to test an old version, as in requirements-min.txt.
    keeps_old: bool = field(default=False, compare=False, repr=False)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    @property
    def version(self) -> str | None:
        """The version, without the prefix that a tag may have."""
        return None if self.kind == "commit" else version_in(self.value)


def is_commit(ref: str) -> bool:
    # A short run of digits is more likely a date or a build number.
    return bool(re.fullmatch(COMMIT, ref)) and (len(ref) == 40 or not ref.isdigit())


def version_in(tag: str) -> str | None:
    match = re.fullmatch(rf"(?:refs/tags/)?(?:[a-z][a-z_-]*)?({VERSION})", tag, re.IGNORECASE)
    return match[1] if match else None


def is_ref(text: str) -> bool:
    """Whether it names a commit or a release, rather than a branch."""
    return is_commit(text) or version_in(text) is not None


def commit_of(target: Revision) -> str:
    if target.commit is None:
        raise CannotMove(f"it holds a commit, and upstream did not say which {target.name} is")
    return target.commit


def release_of(target: Revision) -> str:
    if target.kind == "weekly" or target.version is None:
        raise CannotMove("it can only hold a released version")
    return target.version


def published_version(target: Revision) -> str:
    if target.version is None:
        raise CannotMove("it holds a published version, and that commit has none")
    return target.version


def ref_writer(old: str) -> Writer:
    """Writes any git ref: a commit for a commit, and a tag for a tag where the target has one."""

    def write(target: Revision) -> str:
        if is_commit(old):
            return commit_of(target)[: len(old)]
        if target.kind == "weekly" or target.version is None:
            return commit_of(target)
        return tag_writer(old)(target)

    return write


def bare_writer(old: str) -> Writer:
    """For a version that is put after a package's name elsewhere, so that it keeps its kind."""
    return _weekly_of if ".dev" in old else release_of


def _weekly_of(target: Revision) -> str:
    if target.kind != "weekly" or target.version is None:
        raise CannotMove("it holds a weekly's version, and the package's name is written elsewhere")
    return target.version


def plain_writer(old: str) -> Writer:
    """For a value whose use is unknown: a bare version may be given to pip, so it stays one."""
    return bare_writer(old) if old == version_in(old) else ref_writer(old)


def tag_writer(old: str) -> Writer:
    """Writes a release, spelt with the prefix that the old one had."""
    prefix = old.removesuffix(version_in(old) or "")

    def write(target: Revision) -> str:
        version = release_of(target)
        # Upstream's own spelling wins: release 2.0.0 may be tagged v2.0.
        return prefix + (version_in(target.tag or "") or version if prefix else version)

    return write


def same_version(first: str, second: str) -> bool:
    from packaging.version import Version

    return Version(first) == Version(second)

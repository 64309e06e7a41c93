"""The commits between two pins, and which of them a reader can pass over."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from bot.git import log
from bot.upstream.mirror import Mirror

Area = Literal["code", "tests", "docs", "ci"]

_PULL_REQUEST = re.compile(r"\s*\(#(\d+)\)")
_CI = re.compile(
    r"\.(github|azure-pipelines|circleci|travis|jenkins|ci)/|workflow_scripts/|\.lintrunner"
    r"|\.?(travis|appveyor|codecov|pre-commit-config|gitlab-ci)\.ya?ml$"
)
_DOCS = re.compile(r"(docs?|community|LICENSES)/|.*\.(md|rst)$|(LICENSE|NOTICE|CODEOWNERS)$")
_TESTS = re.compile(r"([^/]+/)?tests?/")


class FileChange(NamedTuple):
    """Blob ids; None where the file is absent, or is a submodule."""

    before: str | None
    after: str | None


def area_of(path: str) -> Area:
    if _CI.match(path):
        return "ci"
    if _DOCS.match(path):
        return "docs"
    return "tests" if _TESTS.match(path) else "code"


@dataclass(eq=False)
class Commit(log.Commit):
    """An upstream commit, with the files that it changes."""

    #: Against the first parent.
    files: dict[str, FileChange] = field(default_factory=dict)
    #: The old pin has it already, as a cherry-pick.
    backported: bool = False

    @property
    def paths(self) -> list[str]:
        return list(self.files)

    @property
    def against_parent(self) -> str:
        """The line that asks `git diff-tree --stdin` for this commit's own change."""
        return " ".join([self.sha, *self.parents[:1]]) + "\n"

    @cached_property
    def areas(self) -> set[Area]:
        return set(map(area_of, self.files))

    @property
    def is_docs_or_ci(self) -> bool:
        return bool(self.areas) and self.areas <= {"docs", "ci"}


def load_files(mirror: Mirror, commits: Sequence[Commit], also: Iterable[str] = ()) -> None:
    """Fill in each commit's files. The trees of the commits in `also` join the same fetch."""
    by_sha = {commit.sha: commit for commit in commits}
    outside = {*also, *(c.parents[0] for c in commits if c.parents)} - by_sha.keys()
    edge = Commit.read(mirror, "--no-walk", *outside) if outside else []
    mirror.need_trees(commit.tree for commit in (*commits, *edge))
    request = "".join(commit.against_parent for commit in commits).encode()
    options = ("--stdin", "-r", "-z", "--root", "--no-renames", "--ignore-submodules=none")
    output = mirror.raw("diff-tree", *options, stdin=request)
    values, files = iter(os.fsdecode(output).split("\0")[:-1]), {}
    for value in values:
        if value.startswith(":"):
            old_mode, new_mode, before, after, _ = value[1:].split()
            files[next(values)] = FileChange(_blob(old_mode, before), _blob(new_mode, after))
        else:
            files = by_sha[value].files


def _blob(mode: str, object_id: str) -> str | None:
    return object_id if mode.startswith(("10", "12")) else None


def undoes(revert: Commit, commit: Commit) -> bool:
    """Whether the files agree with a revert's message, which can claim more than it does."""
    if revert.files.keys() != commit.files.keys():
        return False
    # Where nothing else touched a file in between, it has to be back as it was.
    return all(
        change.after == commit.files[path].before
        for path, change in revert.files.items()
        if change.before == commit.files[path].after
    )


def match_backports(commits: Sequence[Commit], old_side: Sequence[Commit]) -> list[Commit]:
    """Mark the commits that the old side has as cherry-picks, and return what only it has.

    Patch ids would need every file's content, and miss cherry-picks that were adapted.
    """
    by_title = {commit.title: commit for commit in commits}
    by_sha = {commit.sha: commit for commit in commits}
    by_patch = {frozenset(commit.files.items()): commit for commit in commits if commit.files}
    by_number = {n: commit for commit in commits for n in _PULL_REQUEST.findall(commit.subject)}
    only_old = []
    for old in old_side:
        picked = re.findall(r"cherry picked from commit ([0-9a-f]{40})", old.body)
        twins = [by_sha.get(sha) for sha in picked] + [by_patch.get(frozenset(old.files.items()))]
        # A batch of cherry-picks lists their pull requests in its message.
        message = old.subject + (old.body if "cherry" in (old.subject + old.body).lower() else "")
        for number in [] if "revert" in old.subject.lower() else re.findall(r"\d{3,}", message):
            if number in by_number and by_number[number].files.keys() <= old.files.keys():
                twins.append(by_number[number])
        namesake = by_title.get(old.title)
        if namesake and namesake.files.keys() == old.files.keys():
            twins.append(namesake)
        for twin in filter(None, twins):
            twin.backported = True
        if not any(twins):
            only_old.append(old)
    return only_old

"""The commits since a release, less those that were reverted and their reverts."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from pipelines.git import Git

_SQUASHED = re.compile(r"(.*?) \(#(\d{1,9})\)")
_MERGED = re.compile(r"Merge pull request #(\d{1,9}) ")
_REVERT = re.compile(r'(?:revert|reapply)(?: "(.+)"$|(?:\([^()]*\))?!?: *"?(.+?)"?$)', re.I)
_NAMED_COMMIT = re.compile(r"^This reverts commit ([0-9a-f]{7,40})\b", re.MULTILINE)
_REFS_FOOTER = re.compile(r"^Refs: ([0-9a-f, ]+)$", re.MULTILINE)
_NAMED_PULL = re.compile(r"^Reverts (?:[\w.-]+/[\w.-]+)?#(\d{1,9})\b", re.MULTILINE)


@dataclass
class Commit:
    sha: str
    parents: list[str]
    #: Without a pull request's number; for GitHub's merge commits, the pull request's title.
    title: str
    body: str
    number: int | None
    #: What a merge commit brought in, newest first.
    merged: list[Commit] = field(default_factory=list)
    cancelled: bool = False

    @property
    def is_revert(self) -> bool:
        return bool(_REVERT.match(self.title) or _NAMED_COMMIT.search(self.body))


def landed(git: Git, since: str | None, tip: str) -> list[Commit]:
    """The first parents from `tip` back to `since`, newest first, with what each merged."""
    span = [tip, f"^{since}"] if since else [tip]
    options = ("--topo-order", "--no-commit-header", "--format=%H%n%P%n%s%n%b%x00")
    entries = git.run("rev-list", *options, "--encoding=UTF-8", *span).split("\0")[:-1]
    commits = [_parse(*entry.lstrip("\n").split("\n", 3)) for entry in entries]
    line = _first_parents(commits, tip)
    _cancel_reverts(git, since, commits)
    standing = []
    for commit in line:
        kept = [side for side in commit.merged if not side.cancelled]
        if not commit.cancelled and (kept or not commit.merged):
            commit.merged = kept
            standing.append(commit)
    return standing


def _split_number(subject: str) -> tuple[str, int | None]:
    found = _SQUASHED.fullmatch(subject.strip())
    return (found[1], int(found[2])) if found else (subject.strip(), None)


def _parse(sha: str, parents: str, subject: str, body: str) -> Commit:
    body = body.replace("\r\n", "\n")
    title, number = _split_number(subject)
    if merge := _MERGED.match(subject):
        title, number = body.strip().partition("\n")[0] or subject, int(merge[1])
    return Commit(sha, parents.split(), title, body, number)


def _first_parents(commits: list[Commit], tip: str) -> list[Commit]:
    unplaced, line = {commit.sha: commit for commit in commits}, []
    order = {sha: index for index, sha in enumerate(unplaced)}
    while tip in unplaced:
        line.append(unplaced.pop(tip))
        tip = next(iter(line[-1].parents), "")
    for commit in reversed(line):
        waiting = commit.parents[1:]
        while waiting:
            if side := unplaced.pop(waiting.pop(), None):
                waiting += side.parents
                commit.merged += [side] if len(side.parents) < 2 else []
        commit.merged.sort(key=lambda side: order[side.sha])
    return line


def _cancel_reverts(git: Git, since: str | None, commits: list[Commit]) -> None:
    """Newest first, so that a revert which was itself reverted undoes nothing."""
    older: dict[str | int, list[Commit]] = defaultdict(list)
    for commit in reversed(commits):
        for key in _keys(commit):
            older[key].append(commit)

    def newest(key: str | int, sha: str = "") -> Commit | None:
        fitting = (c for c in reversed(older[key]) if not c.cancelled and c.sha.startswith(sha))
        return next(fitting, None)

    for revert in commits:
        for key in _keys(revert):
            older[key].pop()
        if revert.cancelled or revert.merged or not revert.is_revert:
            continue
        footers = ",".join(_REFS_FOOTER.findall(revert.body))
        shas = _NAMED_COMMIT.findall(revert.body) or re.findall("[0-9a-f]{7,40}", footers)
        targets = [newest(sha[:7], sha) for sha in shas]
        released = since and not any(targets) and any(git.is_ancestor(sha, since) for sha in shas)
        if not any(targets) and not released:  # a squash or a rebase gave it another id
            quoted = _REVERT.match(revert.title)
            title, number = _split_number(quoted[1] or quoted[2]) if quoted else ("", None)
            numbers = map(int, _NAMED_PULL.findall(revert.body))
            targets = [newest(n) for n in numbers] or [newest(number or title)]
        revert.cancelled = all(targets)
        for target in filter(None, targets):
            for commit in (target, *target.merged):
                commit.cancelled = True


def _keys(commit: Commit) -> set[str | int]:
    return {key for key in (commit.sha[:7], commit.title, commit.number) if key}

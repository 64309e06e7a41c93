"""Stacked pull requests: ghstack's, or a chain of branches."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice

from bot.github import GitHub, GitHubError, Pull
from bot.triage.report import StackEntry

MAX_STACK = 30

_GHSTACK_BASE = re.compile(r"gh/([^/]+)/\d+/base")
_GHSTACK_ENTRY = re.compile(r"^\* (?:__->__ )?(?:\*\*)?#(\d{1,9})\b", re.MULTILINE)


@dataclass
class Stack:
    #: Lowest first.
    pulls: list[Pull]
    current: Pull
    #: The branch that the stack lands on.
    trunk: str

    @property
    def below(self) -> list[Pull]:
        """Nearest first."""
        return self.pulls[: self.pulls.index(self.current)][::-1]

    @property
    def entries(self) -> list[StackEntry]:
        stacked = self.pulls if len(self.pulls) > 1 else []
        return [StackEntry(p.number, p.title, p.url, p is self.current) for p in stacked]


def is_ghstack(pull: Pull) -> bool:
    return bool(_GHSTACK_BASE.fullmatch(pull.base_branch)) and not pull.from_fork


def find_stack(github: GitHub, pull: Pull) -> Stack:
    if is_ghstack(pull):
        numbers = [int(number) for number in _GHSTACK_ENTRY.findall(pull.body)][:MAX_STACK]
        listed = dict.fromkeys(reversed(numbers)) if pull.number in numbers else [pull.number]
        pulls = [pull if n == pull.number else _open_ghstack_pull(github, n) for n in listed]
        return Stack([one for one in pulls if one], pull, github.default_branch)
    return _chain(github, pull)


def _chain(github: GitHub, pull: Pull) -> Stack:
    pulls = [pull]
    while len(pulls) < MAX_STACK and pulls[0].base_branch != github.default_branch:
        lower = github.pulls.for_branch(pulls[0].base_branch, "open")
        if not lower or lower[0].number in (one.number for one in pulls):
            break
        pulls.insert(0, lower[0])
    while len(pulls) < MAX_STACK and not pulls[-1].from_fork:
        branch = pulls[-1].head_branch
        upper = [p for p in islice(github.pulls.listed(base=branch), 2) if p.base_branch == branch]
        if len(upper) != 1 or upper[0].number in (one.number for one in pulls):
            break
        pulls.append(upper[0])
    return Stack(pulls, pull, pulls[0].base_branch)


def _open_ghstack_pull(github: GitHub, number: int) -> Pull | None:
    try:
        pull = github.pulls.get(number)
    except GitHubError as error:
        if error.status != 404:
            raise
        return None
    return pull if pull.is_open and is_ghstack(pull) else None

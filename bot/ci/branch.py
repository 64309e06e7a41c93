"""The base branch: its commits, and the runs that tested them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from bot.ci.executions import is_testing
from bot.github import GitHub, GitHubError, Run
from bot.github.errors import ignoring
from bot.github.model import Commit

_PAGE = 100


class Branch:
    def __init__(self, github: GitHub, name: str) -> None:
        self._github, self.name = github, name
        self._runs_by_commit: dict[str, list[Run]] = {}

    @cached_property
    def commits(self) -> list[Commit]:
        """The latest, newest first, along first parents."""
        return self._first_parents(self.name)

    def has(self, sha: str) -> bool:
        if any(commit.sha == sha for commit in self.commits):
            return True
        return self._github.commits.merge_base(self.name, sha) == sha

    def around(self, sha: str) -> tuple[list[Commit], list[Commit]]:
        """The commits after `sha`, and those from `sha` back; each newest first."""
        for index, commit in enumerate(self.commits):
            if commit.sha == sha:
                rest = self.commits[index:]
                cut_short = len(rest) < 20 and rest[-1].parents
                return self.commits[:index], self._first_parents(sha) if cut_short else rest
        older = self._first_parents(sha)
        known = {commit.sha for commit in older}
        return [commit for commit in self.commits if commit.sha not in known], older

    def _first_parents(self, ref: str) -> list[Commit]:
        try:
            listed = {c.sha: c for c in islice(self._github.commits.history(ref), _PAGE)}
        except GitHubError as error:
            if error.status != 404:  # the branch has been deleted
                raise
            return []
        chain = list(listed.values())[:1]
        while chain and chain[-1].parents and chain[-1].parents[0] in listed:
            chain.append(listed[chain[-1].parents[0]])
        return chain

    def runs_of(self, sha: str) -> list[Run]:
        """All of them, at the cost of a request."""
        if sha not in self._runs_by_commit:
            runs = self._github.actions.runs(head_sha=sha)
            self._runs_by_commit[sha] = list(filter(self._counts, runs))
        return self._runs_by_commit[sha]

    def runs_of_workflow(self, file: str, **filters: str) -> Iterator[Run]:
        """Newest first, fetched as needed."""
        with ignoring(404):
            runs = self._github.actions.runs(workflow=file, branch=self.name, **filters)
            yield from filter(self._counts, runs)

    @cached_property
    def recent_runs(self) -> dict[str, list[Run]]:
        """By commit, from one page of the branch's runs, or a few where chores fill it."""
        by_commit = defaultdict(list)
        for seen, run in enumerate(self._github.actions.runs(branch=self.name), 1):
            if self._counts(run):
                by_commit[run.head_sha].append(run)
            if seen % _PAGE == 0 and (len(by_commit) >= 20 or seen == 3 * _PAGE):
                break
        return dict(by_commit)

    def _counts(self, run: Run) -> bool:
        # Anyone can have a fork's run name one of our commits.
        ours = run.head_repository.lower() in ("", self._github.location.repository.lower())
        return ours and is_testing(run)

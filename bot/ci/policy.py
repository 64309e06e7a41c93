"""The settings and workflows that a verdict obeys. They come from a branch on GitHub, never from
the checkout's files or from the pull request that is being judged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from bot.ci.workflows import FOLDER, Workflow, is_workflow_path, parse_workflow, with_called_jobs
from bot.config import CONFIG_PATH, Config, parse_config
from bot.git.checkout import Checkout, Tree
from bot.github import GitHub
from bot.github.errors import ignoring
from pipelines.errors import UserError


@dataclass(frozen=True)
class Policy:
    commit: str
    config: Config
    #: By file name, less the bot's chores.
    workflows: Mapping[str, Workflow]

    def workflow(self, file: str) -> Workflow:
        """One that has no file here says nothing."""
        return self.workflows.get(file) or Workflow(file, file)


class Files:
    """The files of any commit: from the local repository if it has that commit, else GitHub's."""

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._trees: dict[str, Tree | None] = {}
        self._contents: dict[tuple[str, str], bytes | None] = {}

    def read(self, commit: str, path: str) -> bytes | None:
        return self.read_all(commit, [path]).get(path)

    def read_all(self, commit: str, paths: Iterable[str]) -> dict[str, bytes]:
        """Contents by path. Missing paths are left out."""
        paths = list(paths)
        unread = [path for path in paths if (commit, path) not in self._contents]
        tree = self._tree(commit)
        local = tree.read(unread) if tree and unread else {}
        for path in unread:
            content = local.get(path) if tree else self._github.commits.file(commit, path)
            self._contents[commit, path] = content
        found = {path: self._contents[commit, path] for path in paths}
        return {path: content for path, content in found.items() if content is not None}

    def workflows(self, commit: str) -> dict[str, Workflow]:
        tree = self._tree(commit)
        listed = tree.entries_at(FOLDER) if tree else self._github.commits.folder(commit, FOLDER)
        contents = self.read_all(commit, filter(is_workflow_path, listed))
        files = {path.rpartition("/")[2]: content for path, content in contents.items()}
        parsed = {file: parse_workflow(file, content) for file, content in files.items()}
        return {file: with_called_jobs(workflow, parsed) for file, workflow in parsed.items()}

    def _tree(self, commit: str) -> Tree | None:
        if commit not in self._trees:
            self._trees[commit] = None
            with suppress(UserError):
                self._trees[commit] = self._checkout.tree(commit) if self._checkout else None
        return self._trees[commit]

    @cached_property
    def _checkout(self) -> Checkout | None:
        with suppress(UserError):
            return Checkout.here()
        return None


class Policies:
    """Each branch's policy, read once."""

    def __init__(self, github: GitHub) -> None:
        self.github, self.files = github, Files(github)
        self._by_branch: dict[str, Policy] = {}

    @property
    def default(self) -> Policy:
        return self.of(self.github.default_branch)

    def of(self, branch: str) -> Policy:
        if branch not in self._by_branch:
            self._by_branch[branch] = self.at(self._tip(branch))
        return self._by_branch[branch]

    def at(self, commit: str) -> Policy:
        config = parse_config(self.files.read(commit, CONFIG_PATH) or b"")
        return Policy(commit, config, self.files.workflows(commit))

    def _tip(self, branch: str) -> str:
        """That of the default branch stands in for one that has been deleted."""
        if branch != self.github.default_branch:
            with ignoring(404, 422):
                return self.github.commits.get(branch).sha
        return self.github.commits.get(self.github.default_branch).sha

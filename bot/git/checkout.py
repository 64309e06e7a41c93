"""The user's repository, read and written without touching their files, index or branch."""

from __future__ import annotations

import base64
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from bot.git.repository import Repository
from pipelines.errors import UserError
from pipelines.git import Git, GitError, settings_environment
from pipelines.secrets import TOKEN_VARIABLES

BOT_NAME = "onnx-sync-bot"
BOT_EMAIL = "onnx-sync-bot@users.noreply.github.com"
SUBMODULE_MODE = "160000"
_DATES = ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE")
_STALL_LIMIT = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
_REFUSED = re.compile(r"could not read (Username|Password)|Authentication failed|error: 40[13]")


class Entry(NamedTuple):
    mode: str
    object_id: str


@dataclass(frozen=True)
class Submodule:
    """A submodule's commit, as the new content of its path."""

    commit: str


#: None deletes the path.
Content = bytes | Submodule | None
Edits = Mapping[str, Content]


class Tree:
    """The files of one commit."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git, self.commit = git, commit

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return self.entries_at()

    def entries_at(self, *paths: str) -> dict[str, Entry]:
        command = ("ls-tree", "-r", "-z", "--full-tree", self.commit, "--", *paths)
        listing = os.fsdecode(self.git.raw(*command, env={"GIT_LITERAL_PATHSPECS": "1"}))
        rows = (row.split("\t", 1) for row in listing.split("\0") if row)
        return {path: Entry(facts[:6], facts.rpartition(" ")[2]) for facts, path in rows}

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Contents by path. Missing paths are left out."""
        names = {f"{self.commit}:{path}": path for path in paths}
        return {names[name]: data for name, data in self.git.read_objects(names).items()}


def github_token() -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in TOKEN_VARIABLES)), None)


class Checkout:
    def __init__(self, root: Path) -> None:
        self.root, self.git = root, Repository(root)

    @classmethod
    def here(cls) -> Checkout:
        try:
            facts = Git(Path.cwd()).run("rev-parse", "--show-object-format", "--show-toplevel")
        except GitError as error:
            raise UserError(
                f"{Path.cwd()} is not a git checkout that the bot can use. Run it in your "
                f"project, or pass -C DIR. ({error.stderr.splitlines()[0]})"
            ) from error
        object_format, _, root = facts.partition("\n")
        if object_format != "sha1":
            raise UserError(
                f"This repository names its commits by {object_format}. The bot works only with "
                "sha1 repositories, as GitHub and ONNX have them."
            )
        return cls(Path(root))

    def tree(self, ref: str = "HEAD") -> Tree:
        commit = self.git.commit_of(ref)
        if commit is None:
            raise UserError(f"This repository has no commit at {ref}. Commit your files first.")
        return Tree(self.git, commit)

    @cached_property
    def origin_url(self) -> str | None:
        return self.git.setting('remote "origin"', "url")

    @property
    def branch(self) -> str | None:
        """The branch that is checked out, if any."""
        ref = self.git.attempt("symbolic-ref", "-q", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    @property
    def is_shallow(self) -> bool:
        return self.git.run("rev-parse", "--is-shallow-repository") == "true"

    def commit(self, parent: str, edits: Edits, message: str, *, same_date: bool = False) -> str:
        """A commit by the bot on top of `parent`, on no branch yet. `same_date`: as its parent."""
        entries, rows = Tree(self.git, parent).entries_at(*edits), []
        blobs = self._store({path: c for path, c in edits.items() if isinstance(c, bytes)})
        for path, content in edits.items():
            if content is None:
                mode, object_id = "0", entries[path].object_id
            elif isinstance(content, Submodule):
                mode, object_id = SUBMODULE_MODE, content.commit
            else:
                mode = entries[path].mode if path in entries else "100644"
                object_id = blobs[path]
            rows.append(os.fsencode(f"{mode} {object_id}\t{path}\0"))
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git.run("read-tree", parent, env=index)
            self.git.run("update-index", "-z", "--index-info", stdin=b"".join(rows), env=index)
            tree = self.git.run("write-tree", env=index)
        return self.commit_tree(tree, parent, message, same_date=same_date)

    def _store(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Object ids by path, from one process however many files there are."""
        with tempfile.TemporaryDirectory() as scratch:
            files = [Path(scratch, str(number)) for number in range(len(contents))]
            for file, content in zip(files, contents.values(), strict=True):
                file.write_bytes(content)
            command = ("hash-object", "-w", "--no-filters", "--stdin-paths")
            ids = self.git.run(*command, stdin=b"\n".join(map(os.fsencode, files)))
        return dict(zip(contents, ids.split(), strict=True))

    def commit_tree(self, tree: str, parent: str, message: str, *, same_date: bool) -> str:
        env = dict(BOT_IDENTITY)
        if same_date:
            env |= dict.fromkeys(_DATES, f"@{self.git.read_commit(parent).committed_date} +0000")
        command = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
        return self.git.run(*command, stdin=message.encode(), env=env)

    def changed_paths(self, old: str, new: str) -> list[str]:
        return self.git.run("diff-tree", "-r", "-z", "--name-only", old, new).split("\0")[:-1]

    def same_but_for_dates(self, one: str, other: str) -> bool:
        first, second = map(self.git.read_commit, (one, other))
        facts = attrgetter("tree", "parents", "author", "committer", "message")
        return facts(first) == facts(second)

    def remote(self, *args: str) -> str:
        """Run a git command that talks to `origin`, with the token if origin is our GitHub."""
        try:
            return self.git.run(*args, env={**_STALL_LIMIT, **self._authorisation()})
        except GitError as error:
            if github_token() and _REFUSED.search(error.stderr):
                raise UserError(
                    f"origin refused git {args[0]} with this token. Check that GITHUB_TOKEN has "
                    "not expired, and that it has `contents: write` on this repository."
                ) from error
            raise

    def fetch(self, *commits: str) -> None:
        """Fetch those of these commits that this clone lacks, moving no local ref."""
        if missing := [commit for commit in commits if not self.git.commit_of(commit)]:
            options = ("-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
            self.remote("fetch", *options, "--refmap=", "--end-of-options", "origin", *missing)

    def push(self, commit: str, ref: str, *, expected: str | None) -> None:
        """Set origin's `ref`, only if it is still at `expected` (None: absent)."""
        lease = f"--force-with-lease={ref}:{expected or ''}"
        options = ("-q", "--no-follow-tags", "--recurse-submodules=no", lease)
        self.remote("push", *options, "origin", f"{commit}:{ref}")

    def _authorisation(self) -> dict[str, str]:
        token, origin = github_token(), urlsplit(self.origin_url or "")
        api = urlsplit(os.environ.get("GITHUB_API_URL") or "https://api.github.com")
        host = origin.netloc.rpartition("@")[2]
        if not token or (origin.scheme, host) != (api.scheme, api.netloc.removeprefix("api.")):
            return {}
        secret = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        # The empty value drops a header that a checkout step stored; two would be refused.
        key = f"http.{origin.scheme}://{host}/.extraheader"
        return settings_environment([(key, ""), (key, f"Authorization: Basic {secret}")])


BOT_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", BOT_NAME), ("EMAIL", BOT_EMAIL))
}

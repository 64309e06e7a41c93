"""Upstream's git objects: a local path read in place, or a cached partial clone."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pipelines.cache import digest, entry_path, locked
from pipelines.errors import UserError
from pipelines.git import Git, GitError, settings_environment
from pipelines.secrets import without_credentials

_REMOTE = "onnx-sync-bot"
#: For an upstream on this machine, where there is no network to compress for.
_FILTERING_UPLOAD_PACK = (
    "git -c pack.window=0 -c pack.compression=1 "
    "-c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
)
_FETCH = ("fetch", "-q", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--stdin")
_NO_SUCH_OBJECT = ("not our ref", "unadvertised object", "couldn't find remote ref")


class Unreachable(UserError):
    def __init__(self, url: str, stderr: str) -> None:
        lines = stderr.splitlines() or ["no answer"]
        reason = next((line for line in lines if line.startswith("fatal: ")), lines[0])
        super().__init__(
            f"Upstream {without_credentials(url)} cannot be read: {reason.removeprefix('fatal: ')}."
            " Check the address, or pass --upstream URL."
        )


class _NoSuchObject(UserError):
    pass


@dataclass
class Refs:
    """Commits by name, as upstream has them now."""

    head: str | None = None
    branches: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


def open_mirror(url: str) -> Mirror:
    if url.startswith("-"):
        raise UserError(f"{without_credentials(url)!r} is not a git URL or path.")
    path = Path(os.path.expanduser(url))  # noqa: PTH111 - Path's raises for an unknown user
    if "://" not in url and path.exists():
        url = str(path.resolve())
        if path.is_dir():
            return Mirror(url, Path(url))
    return CachedMirror(url)


class Mirror(Git):
    """A repository on this machine. It has all that it will ever have, and is never written."""

    def __init__(self, url: str, path: Path) -> None:
        super().__init__(path)
        self.url = url

    def raw(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        # The ceiling keeps an empty submodule folder from answering as the project around it.
        own = {"GIT_NO_LAZY_FETCH": "1", "GIT_CEILING_DIRECTORIES": str(self.path.parent)}
        try:
            return super().raw(*args, stdin=stdin, env={**own, **(env or {})})
        except GitError as error:
            if "lazy fetching disabled" in error.stderr and self.url == str(self.path):
                raise self.incomplete("partial") from error
            raise

    def incomplete(self, kind: str) -> UserError:
        where = without_credentials(self.url)
        return UserError(f"Upstream {where} is a {kind} clone. Use a full one, or its origin.")

    def list_refs(self) -> Refs:
        wanted = ("HEAD", "refs/heads/*", "refs/tags/*")
        try:
            listing = Git(Path(self.path.anchor)).run(
                "ls-remote", _REMOTE, *wanted, env=self._remote_settings()
            )
        except GitError as error:
            raise Unreachable(self.url, error.stderr) from None
        refs = Refs()
        for object_id, name in (row.split("\t") for row in listing.splitlines()):
            if name == "HEAD":
                refs.head = object_id
            elif name.startswith("refs/heads/"):
                refs.branches[name.removeprefix("refs/heads/")] = object_id
            elif name.startswith("refs/tags/"):  # an annotated tag's commit follows it, as NAME^{}
                refs.tags[name.removeprefix("refs/tags/").removesuffix("^{}")] = object_id
        return refs

    def _remote_settings(self, more: Mapping[str, str] | None = None) -> dict[str, str]:
        """The URL travels in the environment, so it is never an option and never on disk."""
        stalled = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
        settings = {f"remote.{_REMOTE}.url": self.url, **stalled, **(more or {})}
        return {**settings_environment(settings.items()), "LC_ALL": "C"}

    def _missing(self, object_ids: Iterable[str]) -> list[str]:
        request = "".join(f"{object_id}\n" for object_id in dict.fromkeys(object_ids)).encode()
        rows = self.run("cat-file", "--batch-check", stdin=request) if request else ""
        return [row.split()[0] for row in rows.splitlines() if row.endswith(" missing")]

    def has_commits(self, *commits: str) -> bool:
        """Whether upstream has them all. If so, their history can be read from now on."""
        return not self._missing(commits)

    def need_trees(self, root_trees: Iterable[str]) -> None:
        """Make these trees readable to their full depth, without file contents."""

    def need_blobs(self, blobs: Iterable[str]) -> None:
        """Make these file contents readable."""

    def read_blobs(self, blobs: Iterable[str]) -> dict[str, bytes]:
        wanted = set(blobs)
        self.need_blobs(wanted)
        contents = self.read_objects(wanted)
        if len(contents) < len(wanted) and self._repair():
            contents = self.read_objects(wanted)
        if len(contents) < len(wanted):
            raise self.incomplete("partial")
        return contents

    def _repair(self) -> bool:
        """Whether something was mended, so that it is worth trying again."""
        return False


class CachedMirror(Mirror):
    """Fetches in three grades, each in batches: commits, then their trees, then single files.

    The clone learns of its remote only while fetching, so git can never fetch object by object.
    """

    def __init__(self, url: str) -> None:
        self._key = digest(without_credentials(url))
        super().__init__(url, entry_path("upstream", self._key))
        self._needed: dict[str, set[str]] = {"commit": set(), "tree": set(), "blob": set()}
        self._repaired = False

    def raw(
        self, *args: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        if not self.path.is_dir():
            with locked("upstream", self._key):
                self._create()
        env = {"GIT_DIR": str(self.path), **(env or {})}
        try:
            return super().raw(*args, stdin=stdin, env=env)
        except GitError as error:
            # An exit status with no message is git's way to answer "no".
            if not error.stderr or args[0] == "fetch" or not self._repair():
                raise
        return super().raw(*args, stdin=stdin, env=env)

    def has_commits(self, *commits: str) -> bool:
        try:
            self._need("commit", commits)
        except _NoSuchObject:
            return False
        return True

    def need_trees(self, root_trees: Iterable[str]) -> None:
        self._need("tree", root_trees)

    def need_blobs(self, blobs: Iterable[str]) -> None:
        self._need("blob", blobs)

    def _need(self, kind: str, object_ids: Iterable[str]) -> None:
        wanted = set(object_ids) - self._needed[kind]
        try:
            self._fetch(kind, self._missing(wanted))
        except Unreachable:
            if not self._repair():
                raise
            self._fetch(kind, self._missing(wanted))
        self._needed[kind] |= wanted

    def _fetch(self, kind: str, object_ids: list[str]) -> None:
        if not object_ids:
            return
        settings = dict(self._partial_clone_settings)
        if kind == "commit":  # a ref lets the next fetch skip the history behind it
            depth, rows = "tree:0", [f"{sha}:refs/kept/{sha}" for sha in object_ids]
        else:  # told of our commits, upstream would take it that we have their files
            depth, rows = "blob:none", object_ids
            settings["fetch.negotiationAlgorithm"] = "noop"
        request, env = "\n".join(rows).encode(), self._remote_settings(settings)
        try:
            with locked("upstream", self._key):
                self._create()
                self.run(*_FETCH, f"--filter={depth}", _REMOTE, stdin=request, env=env)
        except GitError as error:
            if any(words in error.stderr for words in _NO_SUCH_OBJECT):
                raise _NoSuchObject(f"Upstream no longer has {kind} {object_ids[0]}.") from None
            raise Unreachable(self.url, error.stderr) from None
        if lost := self._missing(object_ids):  # git keeps a damaged pack of the same name
            raise Unreachable(self.url, f"{kind} {lost[0]} did not arrive")
        if kind == "commit" and not self.commit_of(f"refs/kept/{object_ids[0]}"):
            self._refuse_if_shallow(object_ids)

    def _refuse_if_shallow(self, commits: list[str]) -> None:
        """From a shallow clone git takes commits without their history, and only warns."""
        try:
            super().raw("rev-list", "--quiet", *commits, env={"GIT_DIR": str(self.path)})
        except GitError:
            with locked("upstream", self._key):
                shutil.rmtree(self.path, ignore_errors=True)
            raise self.incomplete("shallow") from None

    @cached_property
    def _partial_clone_settings(self) -> dict[str, str]:
        settings = {
            f"remote.{_REMOTE}.promisor": "true",
            f"remote.{_REMOTE}.partialCloneFilter": "tree:0",
            "fetch.recurseSubmodules": "no",
        }
        rewritten = Git(Path(self.path.anchor)).run(
            "ls-remote", "--get-url", _REMOTE, env=self._remote_settings()
        )
        if rewritten.startswith(("file://", "/")):
            settings[f"remote.{_REMOTE}.uploadpack"] = _FILTERING_UPLOAD_PACK
        return settings

    def _create(self) -> None:
        """The caller holds the lock."""
        if not self.path.is_dir():
            partial = self.path.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            Git(self.path.parent).run("init", "-q", "--bare", "--template=", partial)
            partial.rename(self.path)

    def _repair(self) -> bool:
        """Once a run: clear what a kill or damage left, and fetch again what this run needs."""
        if self._repaired:
            return False
        self._repaired = True
        env = self._remote_settings(self._partial_clone_settings)
        with locked("upstream", self._key):
            for stale in self.path.rglob("*.lock"):
                stale.unlink()
            try:
                super().raw("fsck", "--no-dangling", env={"GIT_DIR": str(self.path), **env})
            except GitError:
                shutil.rmtree(self.path, ignore_errors=True)
                self._create()
        for kind, object_ids in self._needed.items():
            self._fetch(kind, self._missing(object_ids))
        return True

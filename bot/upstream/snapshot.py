"""Upstream's files at one revision: from git, or from the wheel where git cannot say."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from bot.upstream.source import Upstream
from bot.upstream.spec import SPEC_FILES, Spec, spec_of_files, spec_of_wheel
from pipelines.progress import working
from pipelines.revision import Revision


class GitSnapshot:
    def __init__(self, upstream: Upstream, commit: str) -> None:
        self.upstream, self.commit = upstream, commit

    @cached_property
    def listing(self) -> dict[str, str]:
        """By path, something that differs whenever the content does."""
        return self.upstream.tree_listing(self.commit)

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        return self.upstream.read(self.commit, paths)

    def spec(self) -> Spec:
        return spec_of_files(self.read(SPEC_FILES))


class WheelSnapshot:
    def __init__(self, upstream: Upstream, revision: Revision) -> None:
        self.requirement, self.package = upstream.requirement(revision), upstream.package

    @cached_property
    def folder(self) -> Path:
        from pipelines.environments.wheels import install_alone

        with working(f"Reading the wheel of {self.requirement}"):
            return install_alone(self.requirement)

    @cached_property
    def listing(self) -> dict[str, str]:
        import csv

        rows = csv.reader((self.metadata_folder / "RECORD").read_text().splitlines())
        return {path: checksum or self.requirement for path, checksum, _ in rows}

    @property
    def metadata_folder(self) -> Path:
        from packaging.utils import canonicalize_name

        wanted = canonicalize_name(self.requirement.partition("==")[0])
        folders = self.folder.glob("*.dist-info")
        return next(f for f in folders if canonicalize_name(f.name.partition("-")[0]) == wanted)

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        return {path: (self.folder / path).read_bytes() for path in paths if path in self.listing}

    def spec(self) -> Spec:
        return spec_of_wheel(self.folder)


Snapshot = GitSnapshot | WheelSnapshot


def prefetch(snapshots: Iterable[Snapshot], paths: Iterable[str]) -> None:
    """Bring these files of several commits in one batch."""
    wanted = list(paths)
    in_git = [snapshot for snapshot in snapshots if isinstance(snapshot, GitSnapshot)]
    blobs = [side.listing[path] for side in in_git for path in wanted if path in side.listing]
    if blobs:
        in_git[0].upstream.mirror.need_blobs(blobs)

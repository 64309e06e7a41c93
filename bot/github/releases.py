"""Releases: made as drafts, filled, then published, since a published one may be immutable."""

from __future__ import annotations

import hashlib
from pathlib import Path
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import GitHubError
from bot.github.model import Release
from bot.github.transfer import upload

_NOTES_LIMIT = 125_000


class Releases:
    def __init__(self, api: Api) -> None:
        self._api = api

    def published(self, tag: str) -> Release | None:
        try:
            return self._api.get(f"releases/tags/{quote(tag, safe='')}", Release.parse)
        except GitHubError as error:
            if error.status != 404:
                raise
            return None

    def for_tag(self, tag: str) -> list[Release]:
        """The published one first, then drafts, oldest first. Only a listing shows drafts."""
        found = self._api.pages("releases", Release.parse)
        return sorted((r for r in found if r.tag == tag), key=lambda r: (r.draft, r.id))

    def create_draft(self, tag: str, notes: str, *, prerelease: bool) -> Release:
        """The tag must exist."""
        fields = {
            "tag_name": tag,
            "name": tag,
            "body": notes[:_NOTES_LIMIT],
            "prerelease": prerelease,
        }
        return self._api.write(
            "POST",
            "releases",
            {**fields, "draft": True},
            Release.parse,
            done=lambda: next(iter(self.for_tag(tag)), None),
        )

    def attach(self, release: Release, file: Path) -> None:
        """Leave the draft with exactly this file under its name."""
        if self._has(release, file):
            return

        def arrived() -> bool:
            return self._has(self._api.get(f"releases/{release.id}", Release.parse), file)

        try:
            upload(self._api, release.upload_url, file, arrived)
        except GitHubError as error:
            if error.status != 422:
                raise
            if not arrived():  # a racing run had taken the name
                upload(self._api, release.upload_url, file, arrived)

    def publish(self, release: Release, *, latest: bool) -> Release:
        fields = {"draft": False, "make_latest": str(latest).lower()}
        return self._api.write("PATCH", f"releases/{release.id}", fields, Release.parse)

    def delete(self, release: Release) -> None:
        self._api.delete(f"releases/{release.id}")

    def _has(self, release: Release, file: Path) -> bool:
        """An unfinished or different asset of that name is deleted, as it blocks an upload."""
        with file.open("rb") as content:
            digest = f"sha256:{hashlib.file_digest(content, 'sha256').hexdigest()}"
        for asset in release.assets:
            if asset.name == file.name:
                same = asset.size == file.stat().st_size and asset.digest in ("", digest)
                if asset.uploaded and same:
                    return True
                self._api.delete(f"releases/assets/{asset.id}")
        return False

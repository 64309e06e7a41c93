"""Commits and their statuses, for when there is no checkout to ask."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from bot.github.api import Api
from bot.github.errors import GitHubError
from bot.github.model import Commit, Json, Status
from bot.text import one_line


def _content(data: Json) -> bytes:
    return base64.b64decode(data["content"])


def _paths(data: Json) -> list[str] | None:
    files = [entry["path"] for entry in data["tree"] if entry["type"] == "blob"]
    return None if data.get("truncated") else files


class Commits:
    def __init__(self, api: Api) -> None:
        self._api = api

    def get(self, ref: str) -> Commit:
        return self._api.get(f"commits/{quote(ref)}", Commit.parse)

    def history(self, ref: str) -> Iterator[Commit]:
        """`ref` and its ancestors, newest first, fetched as needed."""
        return self._api.pages("commits", Commit.parse, sha=ref)

    def merge_base(self, base: str, head: str) -> str:
        path = f"compare/{quote(base)}...{quote(head)}"
        return self._api.get(path, lambda data: data["merge_base_commit"]["sha"], per_page=1)

    def file(self, sha: str, path: str) -> bytes | None:
        """None if there is no such file, or if the token may not read it."""
        try:
            return self._api.get(f"contents/{quote(path)}", _content, ref=sha)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return None

    def paths(self, sha: str) -> list[str] | None:
        """Every file of the commit. None if GitHub will not list them all."""
        try:
            return self._api.get(f"git/trees/{sha}", _paths, recursive=1)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return None

    def statuses(self, sha: str) -> dict[str, Status]:
        """The latest of each context."""
        listed = self._api.pages(f"commits/{sha}/status", Status.parse, "statuses")
        return {status.context: status for status in listed}

    def statuses_if_readable(self, sha: str) -> dict[str, Status]:
        try:
            return self.statuses(sha)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return {}

    def set_status(self, sha: str, status: Status) -> None:
        """Unless it is already so: GitHub allows a context only 1,000 statuses on one commit."""
        accepted = "".join(c for c in status.description if ord(c) <= 0xFFFF)  # no emoji
        status = replace(status, description=one_line(accepted, 140))

        def is_set() -> bool:
            return self.statuses_if_readable(sha).get(status.context) == status

        if not is_set():
            fields = {"context": status.context, "state": status.state}
            extras = {"description": status.description, "target_url": status.url}
            fields |= {name: value for name, value in extras.items() if value}
            self._api.write("POST", f"statuses/{sha}", fields, bool, done=is_set)

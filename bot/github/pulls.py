"""Pull requests. Their labels are in issues.py, and their comments in comments.py."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Literal

from bot.github.api import Api
from bot.github.errors import GitHubError
from bot.github.issues import TITLE_LIMIT, changed_fields
from bot.github.model import ChangedFile, Commit, Json, Pull
from pipelines.progress import note

State = Literal["open", "closed", "all"]


class Pulls:
    def __init__(self, api: Api) -> None:
        self._api = api

    def get(self, number: int) -> Pull:
        return self._api.get(f"pulls/{number}", Pull.parse)

    def with_mergeability(self, number: int) -> Pull:
        """Asks again while GitHub works it out; `mergeable` can still be None in the end."""
        pull = self.get(number)
        for pause in (1, 2, 4, 8):
            if pull.mergeable is not None or not pull.is_open:
                break
            time.sleep(pause * self._api.timeout / 40)
            pull = self.get(number)
        return pull

    def listed(self, state: State = "open", *, base: str | None = None) -> Iterator[Pull]:
        """The most recently changed first, fetched as needed."""
        order = {"sort": "updated", "direction": "desc"}
        return self._api.pages("pulls", Pull.parse, None, state=state, base=base, **order)

    def for_branch(self, branch: str, state: State = "all") -> list[Pull]:
        """Those from our own branch of this name, never a fork's, newest first."""
        head = f"{self._api.location.owner}:{branch}"
        listed = self._api.pages("pulls", Pull.parse, state=state, head=head)
        ours = (pull for pull in listed if pull.head_branch == branch and not pull.from_fork)
        return sorted(ours, key=lambda pull: -pull.number)

    def for_commit(self, sha: str) -> list[Pull]:
        """The one that merged this commit, or the open ones that hold it."""
        return list(self._api.pages(f"commits/{sha}/pulls", Pull.parse))

    def create(self, *, branch: str, base: str, title: str, body: str, draft: bool = False) -> Pull:
        """If a racing run opened it first, that pull request gets this title and body."""

        def opened() -> Pull | None:
            return next((p for p in self.for_branch(branch, "open") if p.base_branch == base), None)

        fields = {"head": branch, "base": base, "title": title[:TITLE_LIMIT], "body": body}
        try:
            return self._api.write(
                "POST", "pulls", {**fields, "draft": draft}, Pull.parse, done=opened
            )
        except GitHubError as error:
            if error.status == 422 and (pull := opened()):
                return self.update(pull, title=title, body=body)
            raise

    def update(self, pull: Pull, *, title: str | None = None, body: str | None = None) -> Pull:
        """No request is made if nothing differs."""
        fields = changed_fields(pull, title, body)
        return self._edit(pull, fields) if fields else pull

    def close(self, pull: Pull) -> Pull:
        return self._edit(pull, {"state": "closed"}) if pull.is_open else pull

    def request_reviewers(self, pull: Pull, reviewers: Sequence[str]) -> None:
        """Logins, or "org/team". One that GitHub refuses is noted, and stops nothing."""
        names = [name for given in reviewers if (name := given.lstrip("@")) != pull.author]
        fields = {
            "reviewers": [name for name in names if "/" not in name],
            "team_reviewers": [name.partition("/")[2] for name in names if "/" in name],
        }
        try:
            if names:
                self._api.write("POST", f"pulls/{pull.number}/requested_reviewers", fields, bool)
        except GitHubError as error:
            if error.status != 422:
                raise
            if len(names) == 1:
                note(f"warning: could not ask {names[0]} for a review. {error}")
            else:
                for name in names:
                    self.request_reviewers(pull, [name])

    def files(self, number: int) -> list[ChangedFile]:
        """GitHub stops at 3,000."""
        return list(self._api.pages(f"pulls/{number}/files", ChangedFile.parse))

    def commits(self, number: int) -> list[Commit]:
        """Oldest first. GitHub stops at 250."""
        return list(self._api.pages(f"pulls/{number}/commits", Commit.parse))

    def merge(
        self,
        number: int,
        sha: str,
        *,
        method: str = "squash",
        title: str | None = None,
        message: str | None = None,
    ) -> str:
        """Merge only if the head is still `sha`, and return the commit that landed.

        The error's status is 409 if the head moved, and 405 if a rule or a conflict forbids it.
        """

        def merged() -> str | None:
            pull = self.get(number)
            return pull.merge_sha if pull.merged and pull.head_sha == sha else None

        fields = {"sha": sha, "merge_method": method, "commit_title": title}
        given = {k: v for k, v in {**fields, "commit_message": message}.items() if v is not None}
        path = f"pulls/{number}/merge"
        return self._api.write("PUT", path, given, lambda data: data["sha"], done=merged)

    def _edit(self, pull: Pull, fields: Json) -> Pull:
        return self._api.write("PATCH", f"pulls/{pull.number}", fields, Pull.parse)

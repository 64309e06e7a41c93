"""Issues, and the labels and events that pull requests have too."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from urllib.parse import quote

from bot.github.api import Api
from bot.github.identity import Identity
from bot.github.marker import read_mark
from bot.github.model import Event, Issue, Json

TITLE_LIMIT = 256


def changed_fields(issue: Issue, title: str | None, body: str | None) -> Json:
    """Those of the two that differ from what GitHub holds."""
    fields = {}
    if title is not None and title[:TITLE_LIMIT].strip() != issue.title.strip():
        fields["title"] = title[:TITLE_LIMIT]
    if body is not None and body.strip().splitlines() != issue.body.strip().splitlines():
        fields["body"] = body
    return fields


def _issue_or_none(data: Json) -> Issue | None:
    return None if data.get("pull_request") else Issue.parse(data)


class Issues:
    def __init__(self, api: Api, identity: Identity) -> None:
        self._api, self._identity = api, identity

    def marked(self, name: str, *, label: str | None = None, state: str = "open") -> list[Issue]:
        """The bot's issues whose body was made by `with_mark(..., name)`, newest first."""
        listed = self._api.pages("issues", _issue_or_none, state=state, labels=label)
        return [
            issue
            for issue in filter(None, listed)
            if read_mark(issue.body, name) and self._identity.wrote(issue.author)
        ]

    def create(self, title: str, body: str, labels: Sequence[str] = ()) -> Issue:
        def opened() -> Issue | None:
            newest = filter(None, islice(self._api.pages("issues", _issue_or_none), 100))
            return next((i for i in newest if not changed_fields(i, title, body)), None)

        fields = {"title": title[:TITLE_LIMIT], "body": body, "labels": list(labels)}
        return self._api.write("POST", "issues", fields, Issue.parse, done=opened)

    def update(self, issue: Issue, *, title: str | None = None, body: str | None = None) -> Issue:
        fields = changed_fields(issue, title, body)
        return self._edit(issue, fields) if fields else issue

    def close(self, issue: Issue) -> Issue:
        return self._edit(issue, {"state": "closed"}) if issue.is_open else issue

    def add_labels(self, issue: Issue, labels: Sequence[str]) -> None:
        """No request is made for labels that the issue or pull request has."""
        if missing := [label for label in labels if not issue.has_label(label)]:
            self._api.write("POST", f"issues/{issue.number}/labels", {"labels": missing}, bool)

    def remove_label(self, issue: Issue, label: str) -> None:
        self._api.delete(f"issues/{issue.number}/labels/{quote(label, safe='')}")

    def events(self, number: int) -> list[Event]:
        """Oldest first: who added a label, and which commit closed it."""
        return list(self._api.pages(f"issues/{number}/events", Event.parse))

    def _edit(self, issue: Issue, fields: Json) -> Issue:
        return self._api.write("PATCH", f"issues/{issue.number}", fields, Issue.parse)

"""Issues, and the labels and reactions that pull requests have too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from bot.github.api import Api
from bot.github.errors import ignoring
from bot.github.identity import Identity
from bot.github.marker import read_mark
from bot.github.model import Pull, login_of

if TYPE_CHECKING:
    from github.Issue import Issue

TITLE_LIMIT = 256


def differs(ours: str, held: str | None) -> bool:
    """Whether two texts differ in more than GitHub changes by itself."""
    return ours.strip().splitlines() != (held or "").strip().splitlines()


class Issues:
    def __init__(self, api: Api, identity: Identity) -> None:
        self._api, self._identity = api, identity

    def marked(self, name: str, *, label: str, state: str = "open") -> list[Issue]:
        """The bot's issues whose body was made by `with_mark(..., name)`, newest first."""
        return [
            issue
            for issue in self._listed(state=state, labels=[label])
            if read_mark(issue.body or "", name) and self._identity.wrote(login_of(issue.user))
        ]

    def create(self, title: str, body: str, labels: Sequence[str] = ()) -> Issue:
        def opened() -> Issue | None:
            newest = islice(self._listed(), 100)
            return next((issue for issue in newest if not differs(body, issue.body)), None)

        return self._api.retried(
            lambda: self._api.repo.create_issue(title[:TITLE_LIMIT], body, labels=list(labels)),
            opened,
        )

    def update(self, issue: Issue, body: str) -> None:
        if differs(body, issue.body):
            self._api.retried(lambda: issue.edit(body=body))

    def close(self, issue: Issue) -> None:
        self._api.retried(lambda: issue.edit(state="closed"))

    def add_labels(self, pull: Pull, labels: Sequence[str]) -> None:
        """Add those that it lacks. PyGithub would send a form that GitHub advises against."""
        path = f"issues/{pull.number}/labels"
        if missing := [label for label in labels if not pull.has_label(label)]:
            self._api.retried(lambda: self._api.request("POST", path, {"labels": missing}))

    def remove_label(self, pull: Pull, label: str) -> None:
        issue = self._api.repo.get_issue(pull.number)
        with ignoring(404):
            self._api.retried(lambda: issue.remove_from_labels(label))

    def react(self, number: int, comment_id: int, content: str) -> None:
        """React to a comment with "+1", "eyes" or "confused". GitHub adds each only once."""
        comment = self._api.repo.get_issue(number).get_comment(comment_id)
        self._api.retried(lambda: comment.create_reaction(content))

    def _listed(self, **filters: Any) -> Iterator[Issue]:
        # Reading `pull_request` would cost a request for each issue that is not one.
        listed = self._api.repo.get_issues(**filters)
        return (issue for issue in listed if issue.html_url.endswith(f"/issues/{issue.number}"))

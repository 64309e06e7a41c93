"""The one sticky comment that the bot keeps current on a pull request."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from bot.github.api import Api
from bot.github.errors import GitHubError, ignoring
from bot.github.identity import Identity
from bot.github.marker import read_mark, with_mark
from bot.github.model import login_of

if TYPE_CHECKING:
    from github.IssueComment import IssueComment

T = TypeVar("T")


class Sticky:
    """The bot's comment of one name on one issue or pull request. Making this reads it."""

    def __init__(self, api: Api, identity: Identity, number: int, name: str) -> None:
        self._api, self._identity, self._name = api, identity, name
        self._issue = api.repo.get_issue(number)
        self._ours: list[IssueComment] = []
        self._load()

    @property
    def comment(self) -> IssueComment | None:
        return self._ours[0] if self._ours else None

    @property
    def text(self) -> str | None:
        mark = self.comment and read_mark(self.comment.body, self._name)
        return mark.text if mark else None

    def read(self, kind: type[T]) -> T | None:
        """The state that the comment carries. None if it has none that is a `kind`."""
        mark = self.comment and read_mark(self.comment.body, self._name)
        return mark.read(kind) if mark else None

    def write(self, text: str, state: object = None) -> IssueComment:
        """Post or edit, unless nothing changed. Of racing runs' copies, the oldest stays."""
        body = with_mark(text, self._name, state)
        try:
            return self._write(body)
        except GitHubError as error:
            if error.status != 404 or not self._ours:
                raise
            self._load()  # it was deleted meanwhile
            return self._write(body)

    def _write(self, body: str) -> IssueComment:
        if not self._ours:
            created = self._create(body)
            self._load(login_of(created.user))
            self._ours = self._ours or [created]
        kept, *copies = self._ours
        if kept.body.replace("\r\n", "\n").strip() != body:
            self._api.retried(lambda: kept.edit(body))
        for copy in copies:
            with ignoring(404):
                self._api.retried(copy.delete)
        self._ours = [kept]
        return kept

    def _create(self, body: str) -> IssueComment:
        def posted() -> IssueComment | None:
            fresh = (one for one in self._issue.get_comments() if one not in self._all)
            return next((one for one in fresh if one.body.strip() == body), None)

        return self._api.retried(lambda: self._issue.create_comment(body), posted)

    def _load(self, known_author: str | None = None) -> None:
        self._all = list(self._issue.get_comments())
        self._ours = []
        for comment in self._all:
            author, marked = login_of(comment.user), read_mark(comment.body, self._name)
            if marked and (author == known_author or self._identity.wrote(author)):
                self._ours.append(comment)

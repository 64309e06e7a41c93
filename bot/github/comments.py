"""Comments, and the one sticky comment that the bot keeps current on a pull request."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from bot.github.api import Api
from bot.github.errors import GitHubError
from bot.github.identity import Identity
from bot.github.marker import read_mark, room_for_text, with_mark
from bot.github.model import Comment


class Comments:
    def __init__(self, api: Api) -> None:
        self._api = api

    def on(self, number: int) -> list[Comment]:
        """Oldest first."""
        return list(self._api.pages(f"issues/{number}/comments", Comment.parse))

    def create(self, number: int, body: str, *, earlier: Collection[Comment] = ()) -> Comment:
        """If GitHub's answer is lost, a comment with this body, not among `earlier`, is the one."""

        def posted() -> Comment | None:
            fresh = (comment for comment in self.on(number) if comment not in earlier)
            return next((c for c in fresh if c.body.strip() == body.strip()), None)

        path = f"issues/{number}/comments"
        return self._api.write("POST", path, {"body": body}, Comment.parse, done=posted)

    def edit(self, comment_id: int, body: str) -> Comment:
        path = f"issues/comments/{comment_id}"
        return self._api.write("PATCH", path, {"body": body}, Comment.parse)

    def delete(self, comment_id: int) -> None:
        self._api.delete(f"issues/comments/{comment_id}")

    def react(self, comment_id: int, content: str) -> bool:
        """`content` is "+1", "eyes", "rocket", "confused"... False if it was already there."""
        return self._api.post_once(f"issues/comments/{comment_id}/reactions", {"content": content})


class Sticky:
    """The bot's comment of one name on one issue or pull request. Making this reads it."""

    def __init__(
        self, comments: Comments, identity: Identity, number: int, name: str, version: int
    ) -> None:
        self._comments, self._identity = comments, identity
        self._number, self._name, self._version = number, name, version
        self._ours: list[Comment] = []
        self._load()

    @property
    def comment(self) -> Comment | None:
        return self._ours[0] if self._ours else None

    @property
    def text(self) -> str | None:
        mark = self.comment and read_mark(self.comment.body, self._name)
        return mark.text if mark else None

    @property
    def state(self) -> Any:
        mark = self.comment and read_mark(self.comment.body, self._name, self._version)
        return mark.state if mark else None

    def room(self, state: object = None) -> int:
        """How many characters of text fit beside this state."""
        return room_for_text(self._name, state, self._version)

    def write(self, text: str, state: object = None) -> Comment:
        """Post or edit, unless nothing changed. Of racing runs' copies, the oldest stays."""
        body = with_mark(text, self._name, state, self._version)
        try:
            return self._write(body)
        except GitHubError as error:
            if error.status != 404 or not self._ours:
                raise
            self._load()  # it was deleted meanwhile
            return self._write(body)

    def _write(self, body: str) -> Comment:
        if not self._ours:
            created = self._comments.create(self._number, body, earlier=self._all)
            self._load(created.author)
            self._ours = self._ours or [created]
        kept, *copies = self._ours
        if kept.body.replace("\r\n", "\n").strip() != body:
            kept = self._comments.edit(kept.id, body)
        for copy in copies:
            self._comments.delete(copy.id)
        self._ours = [kept]
        return kept

    def _load(self, known_author: str | None = None) -> None:
        self._all = self._comments.on(self._number)
        self._ours = [
            comment
            for comment in self._all
            if read_mark(comment.body, self._name)
            and (comment.author == known_author or self._identity.wrote(comment.author))
        ]

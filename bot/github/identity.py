"""Whether the bot wrote something. Anyone can paste its marker, so the author decides."""

from __future__ import annotations

from functools import cached_property

from bot.github.api import Api
from bot.github.errors import ignoring

ACTIONS_LOGIN = "github-actions[bot]"


class Identity:
    def __init__(self, api: Api) -> None:
        self._api = api

    def wrote(self, author: str) -> bool:
        # Only the repository's own workflows post as Actions, and a later run may hold any token.
        if author == ACTIONS_LOGIN:
            return True
        if self._person:
            return author == self._person
        return author.endswith("[bot]") and self._app in (None, author.removesuffix("[bot]"))

    @cached_property
    def _person(self) -> str | None:
        """None for an App's token and for GITHUB_TOKEN, which may not ask."""
        with ignoring(401, 403, 404):
            return self._api.requester.requestJsonAndCheck("GET", "/user")[1]["login"]
        return None

    @cached_property
    def _app(self) -> str | None:
        """The App's name, which only GraphQL tells it. None if that will not either."""
        with ignoring(*range(400, 500), 501):
            data = self._api.retried(lambda: self._api.graphql("{viewer{login}}"))
            return data["viewer"]["login"].removesuffix("[bot]")
        return None

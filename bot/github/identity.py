"""Whether the bot wrote something. Anyone can paste its marker, so the author decides."""

from __future__ import annotations

from functools import cached_property

from bot.github.api import Api
from bot.github.errors import GitHubError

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
        try:
            return self._api.get("/user", lambda data: data["login"])
        except GitHubError as error:
            if error.status not in (401, 403, 404):
                raise
            return None

    @cached_property
    def _app(self) -> str | None:
        """REST will not tell an App its own name. None if GraphQL will not either."""
        enterprise = self._api.location.api_url.endswith("/api/v3")
        try:
            data = self._api.write(
                "POST",
                "/../graphql" if enterprise else "/graphql",
                {"query": "{viewer{login}}"},
                dict,
            ).get("data")
        except GitHubError as error:
            if error.status is None or error.status in (500, 502, 503, 504):
                raise
            return None
        login = ((data or {}).get("viewer") or {}).get("login")
        return login and login.removesuffix("[bot]")

"""One repository on GitHub."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from urllib.parse import quote

from bot.git.checkout import Checkout, github_token
from bot.github.actions import Actions
from bot.github.api import Api
from bot.github.comments import Comments, Sticky
from bot.github.commits import Commits
from bot.github.errors import GitHubError
from bot.github.identity import Identity
from bot.github.issues import Issues
from bot.github.location import Location, locate
from bot.github.model import Json
from bot.github.pulls import Pulls
from bot.github.releases import Releases
from pipelines.errors import UserError

_MERGE_SETTINGS = {
    "squash": "allow_squash_merge",
    "merge": "allow_merge_commit",
    "rebase": "allow_rebase_merge",
}


class GitHub:
    def __init__(self, location: Location, token: str) -> None:
        self.location, self._api = location, Api(location, token)
        self.identity = Identity(self._api)
        self.pulls = Pulls(self._api)
        self.issues = Issues(self._api, self.identity)
        self.comments = Comments(self._api)
        self.commits = Commits(self._api)
        self.actions = Actions(self._api)
        self.releases = Releases(self._api)

    def sticky(self, number: int, name: str, *, version: int = 1) -> Sticky:
        """`version` is that of the caller's state; another version's reads as None."""
        return Sticky(self.comments, self.identity, number, name, version)

    @cached_property
    def _settings(self) -> Json:
        return self._api.get("", dict)

    @property
    def default_branch(self) -> str:
        return self._settings.get("default_branch") or "main"

    @property
    def merge_methods(self) -> list[str]:
        """Those allowed, squash first; all three where the token may not see the settings."""
        return [name for name, key in _MERGE_SETTINGS.items() if self._settings.get(key, True)]

    def settings(self) -> dict[str, bool]:
        """What an admin has set up for the bot. What the token may not see is left out."""
        questions: dict[str, tuple[str, Callable[[Json], bool]]] = {
            "actions_may_open_pulls": (
                "permissions/workflow",
                lambda data: data["can_approve_pull_request_reviews"],
            ),
            "forks_need_approval": (
                "permissions/fork-pr-contributor-approval",
                lambda data: data["approval_policy"] == "all_external_contributors",
            ),
            "has_app_id": ("variables/BOT_APP_CLIENT_ID", bool),
            "has_app_key": ("secrets/BOT_APP_PRIVATE_KEY", bool),
        }
        answers = {}
        for name, (path, parse) in questions.items():
            try:
                answers[name] = self._api.get(f"actions/{path}", parse)
            except GitHubError as error:
                if error.status not in (403, 404, 422):
                    raise
        return answers

    def can_write(self, login: str) -> bool:
        path = f"collaborators/{quote(login, safe='')}/permission"
        try:
            return self._api.get(path, lambda data: data["permission"]) in ("admin", "write")
        except GitHubError as error:
            if error.status != 404:
                raise
            return False


def connect(checkout: Checkout | None = None) -> GitHub:
    """Makes no request yet. `checkout` gives the repository where GITHUB_REPOSITORY does not."""
    if not (token := github_token()):
        raise UserError("This needs a GitHub token. Set GITHUB_TOKEN (or GH_TOKEN).")
    if not (location := locate(checkout)):
        raise UserError(
            "Cannot tell the GitHub repository from origin. Set GITHUB_REPOSITORY to owner/name, "
            "and GITHUB_API_URL too for GitHub Enterprise."
        )
    return GitHub(location, token)

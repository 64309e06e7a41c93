"""One repository on GitHub."""

from __future__ import annotations

from bot.git.checkout import Checkout, github_token
from bot.github.actions import Actions
from bot.github.api import Api
from bot.github.comments import Sticky
from bot.github.commits import Commits
from bot.github.errors import ignoring
from bot.github.identity import Identity
from bot.github.issues import Issues
from bot.github.location import Location, locate
from bot.github.pulls import Pulls
from bot.github.releases import Releases
from bot.github.rules import Rules, read_rules
from bot.github.settings import Settings, read_settings
from pipelines.errors import UserError


class GitHub:
    def __init__(self, location: Location, token: str) -> None:
        self.location, self._api = location, Api(location, token)
        self.identity = Identity(self._api)
        self.pulls = Pulls(self._api)
        self.issues = Issues(self._api, self.identity)
        self.commits = Commits(self._api)
        self.actions = Actions(self._api)
        self.releases = Releases(self._api)

    def sticky(self, number: int, name: str) -> Sticky:
        return Sticky(self._api, self.identity, number, name)

    @property
    def default_branch(self) -> str:
        return self._api.repo.default_branch

    @property
    def merge_methods(self) -> list[str]:
        """Those allowed, squash first; all three where the token may not see the settings."""
        repo = self._api.repo
        settings = {
            "squash": repo.allow_squash_merge,
            "merge": repo.allow_merge_commit,
            "rebase": repo.allow_rebase_merge,
        }
        return [method for method, allowed in settings.items() if allowed is not False]

    def settings(self) -> Settings:
        return read_settings(self._api)

    def rules(self, branch: str) -> Rules:
        return read_rules(self._api, branch)

    def can_write(self, login: str) -> bool:
        with ignoring(404):
            return self._api.repo.get_collaborator_permission(login) in ("admin", "write")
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

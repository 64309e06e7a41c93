"""Which GitHub and which repository, worked out with no request."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from bot.git.checkout import Checkout, github_token
from pipelines.errors import UserError

_PUBLIC_API = "https://api.github.com"
_REPOSITORY = r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+?"
_REMOTE = re.compile(
    rf"(?:\w+://(?:[^/]*@)?(?P<host>[^/:@]+)(?::\d+)?/|(?:[^/@]+@)?(?P<ssh_host>[^/:]+):/?)"
    rf"(?P<repository>{_REPOSITORY})(?:\.git)?/?"
)


@dataclass(frozen=True)
class Location:
    repository: str
    api_url: str
    server_url: str

    @property
    def owner(self) -> str:
        return self.repository.partition("/")[0]

    @property
    def web_url(self) -> str:
        return f"{self.server_url}/{self.repository}"


def has_token() -> bool:
    return github_token() is not None


def locate(checkout: Checkout | None = None) -> Location | None:
    """From GITHUB_REPOSITORY, else from the checkout's origin. None if that is not on GitHub."""
    api_url = _setting("GITHUB_API_URL") or _PUBLIC_API
    repository = _setting("GITHUB_REPOSITORY")
    if repository and not re.fullmatch(_REPOSITORY, repository):
        raise UserError(f"GITHUB_REPOSITORY must look like owner/name, not {repository!r}.")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", api_url):
        raise UserError(f"GITHUB_API_URL must be a web address such as {_PUBLIC_API}.")
    server_url = api_url.removesuffix("/api/v3").replace("://api.", "://", 1)
    if not repository and checkout and (remote := _REMOTE.fullmatch(checkout.origin_url or "")):
        host = (remote["host"] or remote["ssh_host"]).lower()
        # An SSH alias such as github-work is common. Another host's token must not go to GitHub.
        on_github = re.fullmatch(r"(\w+\.)?github\.com(-[\w-]+)?|github[\w-]*", host)
        if on_github or host == urlsplit(server_url).hostname:
            repository = remote["repository"]
    if not repository:
        return None
    return Location(repository, api_url, _setting("GITHUB_SERVER_URL") or server_url)


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().rstrip("/")

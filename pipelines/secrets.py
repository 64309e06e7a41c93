"""Keeps credentials away from code that the bot did not write."""

from __future__ import annotations

import os
import re

TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")

_SHORTEST_TOKEN = 12
_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PAT|CREDENTIALS?|(API|PRIVATE|ACCESS)_?KEY)(_|$)"
    r"|^ACTIONS_|^GIT_CONFIG_(COUNT|KEY|VALUE|PARAMETERS)|^(GIT|SSH)_ASKPASS$|^SSH_AUTH_SOCK$"
    # Whoever writes these files steers the later steps of a workflow.
    r"|^GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)$",
    re.IGNORECASE,
)
_URL_CREDENTIALS = re.compile(r"(?<=://)(?!(?<=ssh://)[^/\s:]*@)[^/\s]*@")


def without_credentials(text: str) -> str:
    """The text, less the user and password of any address in it. A bare SSH user is no secret."""
    return _URL_CREDENTIALS.sub("", text)


def environment_without_secrets() -> dict[str, str]:
    """This process's environment, less what is named like a secret or holds a GitHub token."""
    tokens = [token for name in TOKEN_VARIABLES if (token := os.environ.get(name, "").strip())]
    return {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not any(_holds(value, token) for token in tokens)
    }


def _holds(value: str, token: str) -> bool:
    # A placeholder such as "test" is part of many paths.
    return token in (value if len(token) >= _SHORTEST_TOKEN else re.split(r"[\s:@=]", value))

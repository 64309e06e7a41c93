from __future__ import annotations

from pipelines.errors import UserError


class GitHubError(UserError):
    """`status` is GitHub's HTTP status, or None where no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RateLimited(GitHubError):
    """The limit lasts too long to wait for. It has no status, so nobody takes it for a refusal."""


class Unavailable(GitHubError):
    """A log or artifact has expired, does not exist or is too large. Trying again will not help."""

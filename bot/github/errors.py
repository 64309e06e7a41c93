"""What can go wrong with a request."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.errors import UserError


class GitHubError(UserError):
    """`status` is GitHub's HTTP status, or None where no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Trouble(GitHubError):
    """A 5xx or no answer. It may pass, and a write may have taken effect all the same."""


class RateLimited(GitHubError):
    """It has no status, so that nobody takes it for a refusal. `wait` is in seconds."""

    def __init__(self, message: str, wait: float) -> None:
        super().__init__(message)
        self.wait = wait


class Unavailable(GitHubError):
    """A log or artifact has expired, does not exist or is too large. Trying again will not help."""


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if GitHub answers with one of these statuses."""
    try:
        yield
    except GitHubError as error:
        if error.status not in statuses:
            raise

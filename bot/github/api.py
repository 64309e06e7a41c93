"""The repository as PyGithub gives it, and retries that never make a write twice."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from bot.github.errors import GitHubError, RateLimited, Trouble
from bot.github.location import Location
from bot.text import one_line
from pipelines.errors import UserError
from pipelines.progress import note

if TYPE_CHECKING:
    from github.Repository import Repository

    from bot.github.requester import BotRequester

T = TypeVar("T")
_ATTEMPTS = 4
_LONGEST_RATE_LIMIT_WAIT = 120


class Api:
    def __init__(self, location: Location, token: str) -> None:
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise UserError("GITHUB_TOKEN holds spaces or other characters that no token has.")
        timeout = os.environ.get("BOT_GITHUB_TIMEOUT", "").strip() or "20"
        if not timeout.isdecimal() or not int(timeout):
            raise UserError("BOT_GITHUB_TIMEOUT must be a whole number of seconds, 1 or more.")
        self.location, self.timeout, self.token = location, int(timeout), token
        self.root = f"/repos/{location.repository}"

    @cached_property
    def requester(self) -> BotRequester:
        from bot.github.requester import BotRequester

        return BotRequester(self.location.api_url, self.token, self.timeout, self.retried)

    @cached_property
    def repo(self) -> Repository:
        """It is lazy, like all that it gives: a request is made when a missing field is read."""
        from github.Repository import Repository

        return Repository(self.requester, url=self.root)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """Call an endpoint of the repository that PyGithub lacks, or whose error it drops."""
        return self.requester.requestJsonAndCheck(method, f"{self.root}/{path}", input=body)[1]

    def graphql(self, query: str, **variables: object) -> Any:
        """The data of a query's answer. An error in the answer has the status 422."""
        url, body = self.requester.graphql_url, {"query": query, "variables": variables}
        _, answer = self.requester.requestJsonAndCheck("POST", url, input=body)
        if errors := answer.get("errors"):
            raise GitHubError(f"GitHub refused: {one_line(errors[0]['message'], 400)}", 422)
        return answer["data"]

    def about_repository(self, query: str, **variables: object) -> Any:
        """The `repository` in the answer to a GraphQL query that takes $owner and $name."""
        owner, name = self.location.repository.split("/")
        data = self.retried(lambda: self.graphql(query, owner=owner, name=name, **variables))
        return data["repository"]

    def listing(self, kind: type[T], path: str, key: str, **query: object) -> Iterable[T]:
        """A listing for which PyGithub's own method would cost a request more, or not page."""
        from github.PaginatedList import PaginatedList

        url = f"{self.root}/{path}"
        return PaginatedList(kind, self.requester, url, query, list_item=key)  # type: ignore[type-var]

    def retried(self, send: Callable[[], T], done: Callable[[], T | None] | None = None) -> T:
        """Send until GitHub answers. For a write that must not be repeated, `done` looks for
        its result first, since one that ended in a 5xx or a timeout may have taken effect."""
        uncertain, waited = False, 0.0
        for attempt in range(1, _ATTEMPTS + 1):
            last, pause = attempt == _ATTEMPTS, self.timeout / 80 * 2**attempt
            try:
                return send()
            except RateLimited as limit:
                waited += limit.wait
                if last or waited > _LONGEST_RATE_LIMIT_WAIT:
                    raise
                note(f"GitHub's rate limit is used up: waiting {limit.wait:.0f} s")
                time.sleep(limit.wait + pause)
            except GitHubError as error:
                passing = isinstance(error, Trouble)
                uncertain |= passing
                if passing and not last:
                    time.sleep(pause)
                if uncertain and done and (result := done()):
                    return result
                if last or not passing:
                    raise
        raise AssertionError("the last attempt returns or raises")

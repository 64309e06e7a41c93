"""Requests to GitHub: retries, rate limits, paging, and failures put into words."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from bot.github.errors import GitHubError, RateLimited
from bot.github.location import Location
from bot.github.model import Json
from bot.text import one_line
from pipelines.errors import UserError
from pipelines.progress import note

if TYPE_CHECKING:
    import requests
    from github.Requester import Requester

T = TypeVar("T")

#: A later version drops merge_commit_sha from pull requests.
API_VERSION = "2022-11-28"
_ATTEMPTS = 4
_LONGEST_RATE_LIMIT_WAIT = 120
_ADVICE = {
    401: "GitHub does not accept the token: check GITHUB_TOKEN, which may have expired.",
    403: "Check that the token has permission for this.",
    404: "Check GITHUB_REPOSITORY (or origin), and that the token may see the repository.",
    307: "The repository has moved: update GITHUB_REPOSITORY or origin.",
}


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    text: str = ""

    @cached_property
    def data(self) -> Any:
        try:
            return json.loads(self.text)
        except ValueError:
            return None

    @property
    def message(self) -> str:
        data = self.data if isinstance(self.data, dict) else {}
        details = [
            error.get("message") or f"{error.get('field')} {error.get('code')}"
            if isinstance(error, dict)
            else str(error)
            for error in data.get("errors") or ()
        ]
        return ": ".join(filter(None, [data.get("message"), *details]))

    @property
    def rate_limit_wait(self) -> float | None:
        if self.status not in (403, 429):
            return None
        if self.headers.get("retry-after", "").isdecimal():
            return float(self.headers["retry-after"])
        reset = self.headers.get("x-ratelimit-reset", "")
        if self.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            return max(0, float(reset) - time.time())
        return 60 if self.status == 429 or "rate limit" in self.message.lower() else None


_NO_ANSWER = Response(504, {})


class Api:
    """A path that starts with "/" is relative to the API; any other, to the repository."""

    def __init__(self, location: Location, token: str) -> None:
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise UserError("GITHUB_TOKEN holds spaces or other characters that no token has.")
        timeout = os.environ.get("BOT_GITHUB_TIMEOUT", "").strip() or "20"
        if not timeout.isdecimal() or not int(timeout):
            raise UserError("BOT_GITHUB_TIMEOUT must be a whole number of seconds, 1 or more.")
        self.location, self.timeout, self._token = location, int(timeout), token
        self._local = threading.local()  # PyGithub's connection holds one request's state

    def get(self, path: str, parse: Callable[[Any], T], **query: object) -> T:
        return self._parsed(parse, self._read(path, query).data)

    def pages(
        self, path: str, parse: Callable[[Any], T], key: str | None = None, **query: object
    ) -> Iterator[T]:
        """Every item of a listing, fetched as needed. `key` names the list in a wrapped one."""
        from requests.utils import parse_header_links

        query = {"per_page": 100, **query}
        while True:
            response = self._read(path, query)
            yield from self._parsed(
                lambda data: [parse(item) for item in (data[key] if key else data)], response.data
            )
            links = parse_header_links(response.headers.get("link", ""))
            following = [link["url"] for link in links if link.get("rel") == "next"]
            if not following:
                return
            # Only its query is used, so the token cannot be led to another host.
            query = {**query, **dict(parse_qsl(urlsplit(following[0]).query))}

    def write(
        self,
        method: str,
        path: str,
        body: Json | None,
        parse: Callable[[Any], T],
        *,
        done: Callable[[], T | None] | None = None,
    ) -> T:
        """Give `done` for a write that must not be repeated; see `attempt`."""
        return self.attempt(
            f"{method} {self._full(path)}",
            lambda: self._send(method, path, {}, body),
            lambda response: self._parsed(parse, response.data),
            done,
        )

    def post_once(self, path: str, body: Json) -> bool:
        """A POST that GitHub itself applies only once. False if an earlier call had made it."""
        sent = 0

        def send() -> Response:
            nonlocal sent
            sent += 1
            return self._send("POST", path, {}, body)

        what = f"POST {self._full(path)}"
        return self.attempt(what, send, lambda response: response.status == 201 or sent > 1)

    def delete(self, path: str) -> None:
        try:
            self.write("DELETE", path, None, bool)
        except GitHubError as error:
            if error.status != 404:
                raise

    def attempt(
        self,
        what: str,
        send: Callable[[], Response],
        read: Callable[[Response], T],
        done: Callable[[], T | None] | None = None,
    ) -> T:
        """Send until GitHub answers. After a 5xx or a timeout a write may have taken effect, so
        `done` looks for its result before it is sent again."""
        import requests

        uncertain, waited = False, 0.0
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                response = send()
            except requests.RequestException as error:
                response, failure = _NO_ANSWER, self._unreachable(what, error)
            else:
                if response.status < 300:
                    return read(response)
                failure = self._refusal(what, response)
            pause = self.timeout / 40 * 2 ** (_ATTEMPTS - 1 - attempts_left)
            if (wait := response.rate_limit_wait) is not None:
                waited += wait
                if waited > _LONGEST_RATE_LIMIT_WAIT or not attempts_left:
                    until = time.strftime("%H:%M UTC", time.gmtime(time.time() + wait + 60))
                    raise RateLimited(f"GitHub's rate limit is used up. Run again after {until}.")
                note(f"GitHub's rate limit is used up: waiting {wait:.0f} s")
                time.sleep(wait + pause)
                continue
            passing = response.status >= 500
            uncertain |= passing
            if passing and attempts_left:
                time.sleep(pause)
            if uncertain and done and (result := done()):
                return result
            if not passing:
                break
        raise failure

    @property
    def session(self) -> requests.Session:
        """For the transfers that PyGithub cannot make. It carries no credentials."""
        import requests

        if not hasattr(self._local, "session"):
            self._local.session = requests.Session()
            self._local.session.auth = lambda request: request  # or requests reads ~/.netrc
        return self._local.session

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"token {self._token}", "X-GitHub-Api-Version": API_VERSION}

    def url(self, path: str) -> str:
        return self.location.api_url + self._full(path)

    def _full(self, path: str) -> str:
        prefix = "" if path.startswith("/") else f"/repos/{self.location.repository}/"
        return (prefix + path).rstrip("/")

    def _read(self, path: str, query: Mapping[str, object]) -> Response:
        what = f"GET {self._full(path)}"
        return self.attempt(what, lambda: self._send("GET", path, query), lambda answer: answer)

    def _requester(self) -> Requester:
        from github import Auth, Github

        if not hasattr(self._local, "requester"):
            self._local.requester = Github(
                auth=Auth.Token(self._token),
                base_url=self.location.api_url,
                timeout=self.timeout,
                user_agent="onnx-sync-bot",
                api_version=API_VERSION,
                retry=None,  # its own retries repeat a POST
                seconds_between_requests=None,
                seconds_between_writes=None,
            ).requester
        return self._local.requester

    def _send(
        self, method: str, path: str, query: Mapping[str, object], body: Json | None = None
    ) -> Response:
        query = {name: value for name, value in query.items() if value is not None}
        accept = {"Accept": "application/vnd.github+json"}
        try:
            answer = self._requester().requestJson(method, self._full(path), query, accept, body)
        except RuntimeError as error:  # a redirect to another host
            raise GitHubError(f"Check GITHUB_API_URL. {self._safe(str(error))}") from None
        return Response(*answer)

    def _parsed(self, parse: Callable[[Any], T], data: object) -> T:
        try:
            return parse(data)
        except (KeyError, TypeError, AttributeError) as error:
            raise GitHubError(
                f"{self.location.api_url} did not answer as GitHub's API does ({error!r}). "
                "Check GITHUB_API_URL."
            ) from error

    def _refusal(self, what: str, response: Response) -> GitHubError:
        message, advice = self._safe(response.message).rstrip("."), _ADVICE.get(response.status, "")
        if response.status >= 500:
            advice = "GitHub is having trouble: run the same command again later."
        elif "not permitted to create" in message:
            advice = "Allow it under Settings > Actions > General, or use an App token."
        reason = f"{response.status} {message}".strip()
        return GitHubError(
            f"GitHub answered {what} with {reason}. {advice}".strip(), response.status
        )

    def _unreachable(self, what: str, error: BaseException) -> GitHubError:
        # The outer exceptions quote the address, which for a download is a credential.
        while cause := error.__cause__ or error.__context__:
            error = cause
        return GitHubError(
            f"No answer from {self.location.api_url} to {what} ({self._safe(str(error))}). "
            "Check the network and GITHUB_API_URL, then run the same command again."
        )

    def _safe(self, text: str) -> str:
        return one_line(text.replace(self._token, "***"), 400)

"""Files to and from GitHub's other hosts, which PyGithub cannot stream."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin, urlsplit

from bot.github.api import Api, Response
from bot.github.errors import GitHubError, Unavailable

if TYPE_CHECKING:
    import requests


def download(api: Api, path: str, destination: Path, limit: int, what: str) -> Path:
    """The file appears whole or not at all."""
    partial = destination.with_name(f"{destination.name}.{os.urandom(4).hex()}.partial")

    def send() -> Response:
        # The link lasts a minute, so each attempt asks for a new one.
        url, timeout = api.url(path), api.timeout
        answer = api.session.get(
            url, headers=api.headers, allow_redirects=False, stream=True, timeout=timeout
        )
        if answer.is_redirect:
            _ = answer.content  # frees the connection for the next request
            link = urljoin(url, answer.headers["location"])
            answer = api.session.get(link, stream=True, timeout=timeout)
        with answer:
            if not answer.ok:
                return Response(answer.status_code, answer.headers, answer.text)
            _save(answer, partial, limit, what)
        return Response(200, {})

    try:
        return api.attempt(f"the request for {what}", send, lambda _: partial.replace(destination))
    except GitHubError as error:
        if error.status in (404, 410):
            fate = "has expired" if error.status == 410 else "does not exist"
            raise Unavailable(f"On GitHub, {what} {fate}.", error.status) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def _save(answer: requests.Response, path: Path, limit: int, what: str) -> None:
    too_large = Unavailable(f"The bot reads at most {limit:,} bytes, and {what} is larger.")
    if int(answer.headers.get("content-length") or 0) > limit:
        raise too_large
    with path.open("wb") as file:
        for chunk in answer.iter_content(1 << 20):
            if file.tell() + len(chunk) > limit:
                raise too_large
            file.write(chunk)


def upload(api: Api, url: str, file: Path, done: Callable[[], bool]) -> None:
    ours, theirs = urlsplit(api.location.api_url), urlsplit(url)
    hosts = (ours.hostname, f"uploads.{(ours.hostname or '').removeprefix('api.')}")
    if theirs.scheme != ours.scheme or theirs.hostname not in hosts:
        raise GitHubError(f"GitHub asked for an upload to {theirs.hostname}, which is not its own.")

    def send() -> Response:
        with file.open("rb") as content:
            answer = api.session.post(
                url,
                params={"name": file.name},
                data=content,
                headers=api.headers | {"Content-Type": "application/octet-stream"},
                allow_redirects=False,
                timeout=api.timeout * 3,
            )
        return Response(answer.status_code, answer.headers, answer.text)

    api.attempt(f"the upload of {file.name}", send, lambda _: True, done)

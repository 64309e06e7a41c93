"""Logs and artifacts. They come from another host, which PyGithub will not follow a link to."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from bot.github.api import Api
from bot.github.errors import GitHubError, Unavailable

if TYPE_CHECKING:
    import requests


def download(api: Api, path: str, destination: Path, limit: int, what: str) -> Path:
    """Save what the repository's endpoint `path` leads to, whole or not at all."""
    unfinished = destination.with_name(f"{destination.name}.{os.urandom(4).hex()}.partial")
    requester, request = api.requester, f"the request for {what}"
    url = f"{requester.base_url}{api.root}/{path}"
    headers = {"Authorization": f"token {api.token}", "X-GitHub-Api-Version": requester.api_version}

    def fetch() -> Path:
        # The link lasts a minute, so each attempt asks for a new one. It gets no token.
        get = partial(requester.connection_to(url).session.get, stream=True, timeout=api.timeout)
        with requester.asking(request):
            answer = get(url, headers=headers, allow_redirects=False)
            if answer.is_redirect:
                _ = answer.content  # frees the connection for the next request
                answer = get(urljoin(url, answer.headers["location"]))
            if not answer.ok:
                requester.checked(request, answer.status_code, answer.headers, answer.text)
            with answer:
                _save(answer, unfinished, limit, what)
        return unfinished.replace(destination)

    try:
        return api.retried(fetch)
    except GitHubError as error:
        if error.status in (404, 410):
            fate = "has expired" if error.status == 410 else "does not exist"
            raise Unavailable(f"On GitHub, {what} {fate}.", error.status) from error
        raise
    finally:
        unfinished.unlink(missing_ok=True)


def _save(answer: requests.Response, path: Path, limit: int, what: str) -> None:
    too_large = Unavailable(f"The bot reads at most {limit:,} bytes, and {what} is larger.")
    if int(answer.headers.get("content-length") or 0) > limit:
        raise too_large
    with path.open("wb") as file:
        for chunk in answer.iter_content(1 << 20):
            if file.tell() + len(chunk) > limit:
                raise too_large
            file.write(chunk)

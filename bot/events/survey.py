"""What `bot init` can tell by looking at a repository, and at its own installation."""

from __future__ import annotations

import json
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bot.git.checkout import Checkout
from bot.upstream.urls import web_address, without_credentials
from pipelines.git import Git


def own_source(project: Path) -> str:
    """Where a runner can get this very bot. Empty if it came from nowhere that one can reach.

    Never the bare name: on an index, that could be somebody else's package.
    """
    try:
        record = json.loads(
            metadata.distribution("onnx-sync-bot").read_text("direct_url.json") or "{}"
        )
    except metadata.PackageNotFoundError:
        return ""
    url, commit = (
        without_credentials(record.get("url", "")),
        record.get("vcs_info", {}).get("commit_id"),
    )
    if "archive_info" in record:
        return url if url.startswith("https://") else ""
    if url.startswith("file:"):
        folder = Path(url2pathname(urlsplit(url).path)).resolve()
        if folder == project.resolve():
            return "."
        if not any((folder / name).exists() for name in (".git", "HEAD")):
            return ""
        url = Git(folder).attempt("config", "--get", "remote.origin.url") or ""
        commit = commit or Git(folder).commit_of("HEAD")
    address = web_address(url)
    return f"git+{address}@{commit}" if address and commit else ""


def default_branch(checkout: Checkout) -> str:
    """As origin last said, or else a guess."""
    git = checkout.git
    if named := git.attempt("symbolic-ref", "-q", "refs/remotes/origin/HEAD"):
        return named.removeprefix("refs/remotes/origin/")
    usual = (name for name in ("main", "master") if git.commit_of(f"refs/heads/{name}"))
    return next(usual, None) or git.attempt("symbolic-ref", "-q", "--short", "HEAD") or "main"

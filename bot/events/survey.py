"""What `bot init` can tell by looking at a repository, and at its own installation."""

from __future__ import annotations

import json
import re
import shlex
import tomllib
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bot.git.checkout import Checkout, Tree
from bot.upstream.urls import web_address, without_credentials
from pipelines.git import Git

_REQUIREMENTS = re.compile(
    r"(tests?/)?((dev|test|tests)[-_])?requirements([-_/](base|dev|test|tests|testing))?\.txt"
)
_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_TEST_EXTRAS = ("test", "tests", "testing", "dev")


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


def has_tests(tree: Tree) -> bool:
    return any(map(_TEST_FILE.fullmatch, tree.entries))


def setup_command(tree: Tree) -> str:
    """A guess at what installs the project's requirements."""
    arguments = [
        part for path in tree.entries if _REQUIREMENTS.fullmatch(path) for part in ("-r", path)
    ]
    files = tree.read(["pyproject.toml", "setup.py"])
    try:
        table = tomllib.loads(files.get("pyproject.toml", b"").decode("utf-8-sig"))
    except ValueError:
        table = {}
    if "setup.py" in files or table.keys() & {"project", "build-system"}:
        extras = table.get("project", {}).get("optional-dependencies", {})
        arguments.append(next((f".[{name}]" for name in _TEST_EXTRAS if name in extras), "."))
    groups = table.get("dependency-groups", {})
    arguments += next((["--group", name] for name in _TEST_EXTRAS if name in groups), [])
    return shlex.join(["python", "-m", "pip", "install", "pytest", *arguments])

import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.github import StandIn
from tests.support.projects import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's tokens, git settings or cache."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GH_", "GIT_", "BOT_")):
            monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:http")
    monkeypatch.setenv("GITHUB_API_URL", "http://127.0.0.1:0")
    cache = tmp_path_factory.getbasetemp() / f"cache-{os.urandom(6).hex()}"
    monkeypatch.setenv("BOT_CACHE_DIR", str(cache))


@pytest.fixture
def github(isolated_environment, monkeypatch, tmp_path_factory):
    """The GitHub stand-in, with its token, address and repository in the environment."""
    with StandIn(tmp_path_factory.mktemp("github")) as stand_in:
        for name, value in stand_in.env.items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture
def world(isolated_environment, monkeypatch, tmp_path):
    """A made-up upstream, whose wheels are the only ones on the package index."""
    made = World(tmp_path)
    for name, value in made.index.env.items():
        monkeypatch.setenv(name, value)
    return made

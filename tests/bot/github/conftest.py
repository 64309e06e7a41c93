import pytest

from bot.github import connect
from tests.support.repos import Repo


@pytest.fixture
def client(github, monkeypatch):
    monkeypatch.setenv("BOT_GITHUB_TIMEOUT", "1")
    return connect()


@pytest.fixture
def repo(github, tmp_path):
    """A published repository, with one commit more on the branch "topic"."""
    repo = Repo.create(tmp_path / "project", {"a.txt": "one\n"})
    repo.git("switch", "-qc", "topic")
    repo.commit("Change a", {"a.txt": "two\n"})
    repo.git("switch", "-q", "main")
    return github.publish(repo)

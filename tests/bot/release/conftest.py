import pytest

from tests.support.projects import PACKAGE
from tests.support.repos import Repo
from tests.support.wheels import Index


@pytest.fixture
def repo(tmp_path, tmp_path_factory, monkeypatch):
    """A small package, released as v1.1.0."""
    for name, value in Index(tmp_path_factory.getbasetemp() / "empty-index").env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("BOT_GITHUB_TIMEOUT", "1")
    repo = Repo.create(tmp_path / "widgets", PACKAGE)
    repo.git("tag", "v1.1.0")
    return repo

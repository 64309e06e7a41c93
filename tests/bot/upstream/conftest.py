import pytest

from bot.config import Dependency
from bot.git.checkout import Checkout
from bot.upstream import Upstream
from bot.upstream.compare import compare
from tests.support.repos import Repo
from tests.support.upstream import FakeOnnx
from tests.support.wheels import Index


@pytest.fixture
def onnx(tmp_path):
    return FakeOnnx.create(tmp_path / "onnx")


@pytest.fixture
def index(tmp_path, monkeypatch):
    made = Index(tmp_path / "index")
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture
def reader(onnx):
    """A fresh Upstream, as each run of the bot has."""
    return lambda url=onnx.url, **settings: Upstream(Dependency("onnx", **settings), url)


@pytest.fixture
def changes_of(onnx, reader, tmp_path):
    """The changes from the first commit to main, as seen from a project with these files."""

    def read(old=onnx.first, new="main", project=None):
        tree = project and Checkout(Repo.create(tmp_path / "project", project).path).tree()
        upstream = reader()
        return compare(upstream, upstream.resolve(old), upstream.resolve(new), tree)

    return read

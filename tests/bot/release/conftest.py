import pytest

from tests.support.repos import Repo
from tests.support.wheels import Index

PYPROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "widgets"
version = "1.1.0"
dependencies = []
"""

#: A build back end that needs no package index.
BACKEND = """\
import tarfile, tomllib, zipfile

project = tomllib.load(open("pyproject.toml", "rb"))["project"]
stem = f"widgets-{project['version']}"

def build_sdist(folder, config_settings=None):
    with tarfile.open(f"{folder}/{stem}.tar.gz", "w:gz") as sdist:
        for name in ("pyproject.toml", "backend.py", "widgets"):
            sdist.add(name, f"{stem}/{name}")
    return f"{stem}.tar.gz"

def build_wheel(folder, config_settings=None, metadata_directory=None):
    lines = ["Metadata-Version: 2.1", "Name: widgets", f"Version: {project['version']}"]
    lines += [f"Requires-Dist: {name}" for name in project["dependencies"]]
    with zipfile.ZipFile(f"{folder}/{stem}-py3-none-any.whl", "w") as wheel:
        wheel.write("widgets/__init__.py")
        wheel.writestr(f"{stem}.dist-info/METADATA", "\\n".join(lines))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any")
        paths = [*wheel.namelist(), f"{stem}.dist-info/RECORD"]
        wheel.writestr(paths[-1], "".join(f"{path},,\\n" for path in paths))
    return f"{stem}-py3-none-any.whl"
"""


@pytest.fixture
def repo(tmp_path, tmp_path_factory, monkeypatch):
    """A small package, released as v1.1.0."""
    for name, value in Index(tmp_path_factory.getbasetemp() / "empty-index").env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("BOT_GITHUB_TIMEOUT", "1")
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND}
    repo = Repo.create(
        tmp_path / "widgets", files | {"widgets/__init__.py": '__version__ = "1.1.0"\n'}
    )
    repo.git("tag", "v1.1.0")
    return repo

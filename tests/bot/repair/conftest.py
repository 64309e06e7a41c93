import os
import shutil
import sysconfig
import venv

import pytest

from tests.support.projects import UNIT_JOB
from tests.support.repos import Repo
from tests.support.upstream import FakeOnnx
from tests.support.wheels import Index


class Releases:
    """A made-up ONNX with the releases 1.1.0 and 1.2.0, and projects that pin the first."""

    def __init__(self, folder):
        self.folder, self.index = folder, Index(folder / "index")

    def make(self, old, new, **spec):
        self.upstream = FakeOnnx.create(self.folder / "onnx", old)
        self.upstream.release("1.1.0", self.index)
        self.cause = self.upstream.change_spec("Tidy up (#7)", files=new, **spec)
        self.upstream.release("1.2.0", self.index)
        return self

    def project(self, files, config=UNIT_JOB, requirement="onnx==1.1.0"):
        table = f'[dependency.onnx]\nupstream = "{self.upstream.path}"\n'
        own = {"requirements.txt": f"{requirement}\n", ".github/bot.toml": table + config}
        return Repo.create(self.folder / "project", own | files)

    def install_beside_ours(self, site, monkeypatch):
        """Put a Python on PATH that has the packages in `site` as well as this one's."""
        prefix = self.folder / "python"
        venv.create(prefix, symlinks=True)
        packages = next(prefix.glob("lib/*/site-packages"))
        shutil.copytree(site, packages, dirs_exist_ok=True)
        (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
        monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)


@pytest.fixture
def releases(isolated_environment, monkeypatch, tmp_path):
    made = Releases(tmp_path)
    for name, value in made.index.env.items():
        monkeypatch.setenv(name, value)
    return made

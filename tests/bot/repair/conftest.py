import os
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

    def install_beside_ours(self, name, version, code, monkeypatch):
        """Put a Python on PATH that has a one-file package that needs ONNX, and then ours."""
        prefix = self.folder / "python"
        venv.create(prefix, symlinks=True)
        packages = next(prefix.glob("lib/*/site-packages"))
        info = f"{name}-{version}.dist-info"
        metadata = f"Name: {name}\nVersion: {version}\nRequires-Dist: onnx\n"
        files = {f"{info}/METADATA": metadata, f"{info}/RECORD": f"{name}.py,,\n"}
        Repo(packages).write({f"{name}.py": code, **files})
        (packages / "ours.pth").write_text(sysconfig.get_path("purelib"))
        monkeypatch.setenv("PATH", str(prefix / "bin"), prepend=os.pathsep)


@pytest.fixture
def releases(isolated_environment, monkeypatch, tmp_path):
    made = Releases(tmp_path)
    for name, value in made.index.env.items():
        monkeypatch.setenv(name, value)
    return made

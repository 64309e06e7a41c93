import shutil
import sys

import pytest

from bot.config import Dependency
from bot.upstream import Upstream
from pipelines.environments.content import role_of
from pipelines.environments.host import describe
from pipelines.environments.overlay import ProjectPins, overlay_for
from pipelines.errors import UserError


@pytest.fixture
def install(world, capfd):
    def install(ref):
        """The package's folder, and whether it took a build."""
        upstream = Upstream(Dependency("onnx"), str(world.upstream.path))
        commit = world.upstream.git("rev-parse", f"{ref}^{{commit}}")
        overlay = overlay_for(
            "onnx", upstream.resolve(commit), upstream, describe(sys.executable), ProjectPins()
        )
        return overlay.package / "onnx", "Building" in capfd.readouterr().err

    return install


def test_only_native_changes_cost_a_build(world, install):
    upstream = world.upstream
    first, built = install(world.old)
    assert built
    upstream.commit("Move", {"onnx/reference/ops/op_div.py": None, "onnx/new/a.py": "a = 1\n"})
    second, built = install("HEAD")
    assert not built
    assert (second / "new/a.py").exists()
    assert not (second / "mapping.py").exists()
    assert not (second / "reference").exists()
    assert (first / "mapping.py").exists()
    upstream.commit("Docs", {"docs/a.md": "a", ".github/ci.yml": "b", "README.md": "c"})
    assert install("HEAD") == (second, False)
    upstream.commit("Native", {"onnx/checker.cc": "int x;\n"})
    assert install("HEAD")[1]


def test_a_tag_uses_its_wheel_only_if_the_files_match(world, install):
    assert not install("v1.1.0")[1]
    world.index.add("onnx", "1.2.0", {"onnx/__init__.py": "# someone else's 1.2.0\n"})
    assert install("v1.2.0")[1]


def test_a_missing_compiler_is_named(world, install, monkeypatch, tmp_path):
    world.upstream.commit("Native", {"CMakeLists.txt": "project(onnx)\n"})
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(UserError, match=r"needs a C\+\+ compiler.*apt install g\+\+"):
        install("HEAD")


@pytest.mark.parametrize(
    ("path", "role"),
    [
        ("docs/Operators.md", "inert"),
        ("onnx/test/cpp/parser_test.cc", "inert"),
        ("onnx/helper.py", "python"),
        ("onnx/backend/test/data/node/test_abs/model.onnx", "python"),
        ("onnx/gen_proto.py", "native"),
        ("onnx/onnx.in.proto", "native"),
        ("requirements.txt", "native"),
        ("never/seen.before", "native"),
    ],
)
def test_roles(path, role):
    assert role_of(path, "onnx") == role

"""Against the `wheels` index, where onnx 1.19.0 needs protobuf 4 and 1.17.0 takes any."""

import sys

import pytest

from bot.git.checkout import Checkout
from bot.pins import runtimes
from bot.pins.companions import conflict_in, move_package, requirements_beside
from pipelines.revision import Revision

pytestmark = pytest.mark.usefixtures("wheels")
NEW = Revision("release", "1.19.0")


@pytest.mark.parametrize(
    ("others", "after"),
    [
        ("protobuf==3.0", "protobuf==4.0"),
        ("protobuf>=2,<4", "protobuf>=2,<5"),
        ("protobuf==3.0\npicky", "protobuf==4.1\npicky"),
        ("protobuf==4.1", "protobuf==4.1"),
        ("protobuf>=3", "protobuf>=3"),
    ],
)
def test_a_companion_moves_by_the_least_that_works(project, others, after):
    plan = project.planned({"requirements.txt": f"onnx==1.17.0\n{others}\n"})
    assert plan.texts == {"requirements.txt": f"onnx==1.19.0\n{after}\n"}
    assert ("with onnx==1.19.0" in plan.notes.get("requirements.txt:2", "")) == (others != after)
    assert (plan.conflict, plan.left) == (None, {})


def test_companions_are_found_through_includes_extras_and_commands(project):
    files = {
        "ci/requirements.txt": "-c constraints.txt\nonnx=={0}\n",
        "ci/constraints.txt": "protobuf=={1}\n",
        "Dockerfile": "RUN pip install protobuf=={1} \\\n  onnx=={0}\n",
        "pyproject.toml": '[project]\nname = "app"\n[project.optional-dependencies]\n'
        'base = ["protobuf=={1}"]\nother = ["protobuf==3.0"]\ntest = ["app[base]", "onnx=={0}"]\n',
    }
    plan = project.planned({path: text.format("1.17.0", "3.0") for path, text in files.items()})
    assert plan.texts == {path: text.format("1.19.0", "4.0") for path, text in files.items()}


@pytest.mark.parametrize("ours", ["onnx==1.17.0", "onnx>=1.17"])
def test_the_package_in_the_way_is_named(project, ours):
    files = {"requirements.txt": f"{ours}\nprotobuf==3.0\nonnxruntime\nframework==1.0\n"}
    plan = project.planned(files, old="1.17.0")
    assert "beside framework==1.0 (requirements.txt:4)" in plan.conflict
    assert "protobuf==3.0" in plan.texts.get("requirements.txt", "protobuf==3.0")


def test_a_package_that_the_index_lacks_does_not_hide_a_companion(project):
    plan = project.planned({"requirements.txt": "onnx==1.17.0\nprotobuf==3.0\nprivate==1\n"})
    assert plan.texts == {"requirements.txt": "onnx==1.19.0\nprotobuf==4.0\nprivate==1\n"}
    assert "only what that needs itself was checked" in plan.left["requirements.txt:1"]


def test_a_commit_that_cannot_be_installed_is_known(project):
    project.commit("By hand", {"requirements.txt": "onnx==1.19.0\nprivate\nprotobuf==3.0\n"})
    assert "beside protobuf==3.0" in conflict_in(project.usage(), NEW)
    assert requirements_beside(project.usage(), NEW) == ["private", "protobuf==3.0"]
    project.commit("Mend", {"requirements.txt": "onnx==1.19.0\nprivate\nprotobuf==4.0\n"})
    assert conflict_in(project.usage(), NEW) is None


def test_another_package_can_be_moved(project):
    files = {
        "requirements.txt": "onnxruntime==1.20.1\n",
        "requirements-min.txt": "onnxruntime==1.16.0\nonnxruntime-gpu<1.17",
        "setup.cfg": "[options]\ninstall_requires = onnxruntime>=1.16,<1.21",
    }
    project.commit("Depend", files)
    assert move_package(Checkout(project.path).tree(), "onnxruntime", "1.23.2") == {
        "requirements.txt": b"onnxruntime==1.23.2\n",
        "setup.cfg": b"[options]\ninstall_requires = onnxruntime>=1.16,<1.24",
    }


def test_a_runtime_that_the_table_lacks_is_asked(wheels):
    loader = (
        "def InferenceSession(model, providers):\n"
        "    assert model[1] <= 17 and model[-1] <= 40  # the IR version and the opset\n"
    )
    wheels.add("onnxruntime", "1.77.0", {"onnxruntime.py": loader})
    assert runtimes.least_runtime(23, 11) == "1.23.2"
    assert runtimes.least_runtime(40, 17) == "1.77.0"
    assert runtimes.least_runtime(41, 17) is None


def test_the_real_runtime_answers_as_the_table_says():
    runtime = pytest.importorskip("onnxruntime")
    assert runtimes.ask(sys.executable) == runtimes.limits_of(runtime.__version__)

import pytest

from bot.render import changelog
from tests.support.upstream import HELPER, schema

WITHOUT_SPLIT = HELPER[: HELPER.index("\n\ndef split_complex")]


def findings(changes):
    return [(item.what, item.change, item.used_at, item.commit) for item in changes.impact]


def test_a_removed_module_and_function_under_every_spelling(onnx, changes_of):
    module = onnx.commit("Tidy", {"onnx/mapping.py": None})
    function = onnx.commit("Tidy more", {"onnx/helper.py": WITHOUT_SPLIT})
    onnx.commit("Comment", {"onnx/helper.py": f"# split_complex is gone\n{WITHOUT_SPLIT}"})
    project = {
        "a.py": "import os, onnx as ox\nox.mapping.TYPES\nox.helper.split_complex([])\n",
        "b.py": "\ufefffrom onnx.helper import (\r\n    make_node,\r\n    split_complex as s,\r\n)",
        "ü.py": "def f():\n    import onnx.mapping\n",
        "newer.py": "from onnx import mapping\nsyntax of a later Python\n",
        "optional.py": "try:\n    import onnx.mapping\nexcept ImportError:\n    onnx = None\n",
    }
    assert findings(changes_of(project=project)) == [
        ("onnx.helper.split_complex", "removed", ["a.py:3", "b.py:3"], function),
        ("onnx.mapping", "removed", ["a.py:2", "newer.py:1", "optional.py:2", "ü.py:2"], module),
    ]


def test_silence_where_nothing_is_affected(onnx, changes_of):
    files = {
        "onnx/mapping.py": None,
        "third_party/benchmark/CMakeLists.txt": None,
        "onnx/helper.py": "from onnx._moved import *\nfrom ._moved import make_node\n",
        "onnx/_moved.py": HELPER.replace("name=None", "name=None, domain=None"),
    }
    onnx.change_spec("Much", {"Clip-11": schema()}, files, opset=11, ir_version=6)
    project = {
        "a.py": "import onnx\n# onnx.mapping\n'onnx.mapping'\n"
        "onnx.helper.make_tensor('t', [], [])\n"
        "onnx.make_node('Div', [], [])\nClip(1)\n",
        "b.py": "try:\n    from onnx import mapping\nexcept ImportError:\n    import shim\n",
        "c.py": "import torch.onnx\nfrom onnxscript import mapping\ntorch.onnx.mapping\n",
        "d.py": "import onnx\nif hasattr(onnx, 'mapping'):\n    onnx.mapping.TYPES\n",
        "build.sh": "cd third_party/benchmark; ls onnxruntime/third_party/benchmark\n"
        "cp torch/onnx/mapping.py out",
        "torch/onnx/mapping.py": "",
        "README.md": 'onnx/third_party/benchmark "Clip"',
        "requirements.txt": "onnxruntime==1.20.1\n",
    }
    changes = changes_of(project=project)
    assert changes.impact == []
    assert "this repository" not in changelog.markdown(changes)


def test_signatures_and_deprecations_are_followed_through_reexports(onnx, changes_of):
    helper = HELPER.replace("name=None", "*, label=None").replace("vals)", "vals, raw)")
    sha = onnx.commit("Rework", {"onnx/helper.py": helper.replace("def sp", "@deprecated\ndef sp")})
    source = (
        "import onnx\n"
        "onnx.make_node('Div', [], [], name='n')\n"
        "onnx.make_node('Div', [], [], 'n')\n"
        "onnx.make_node('Div', [], [])\n"
        "onnx.helper.make_tensor('t', [], [])\n"
        "onnx.helper.make_tensor(*args)\n"
        "onnx.helper.split_complex([])\n"
    )
    impacts = changes_of(project={"a.py": source}).impact
    assert sorted((i.used_at, i.change, i.detail, i.commit) for i in impacts) == [
        (["a.py:2"], "signature changed", "no parameter name", sha),
        (["a.py:3"], "signature changed", "at most 3 positional arguments", sha),
        (["a.py:5"], "signature changed", "raw is required", sha),
        (["a.py:7"], "deprecated", "", sha),
    ]


def test_a_removed_path(onnx, changes_of):
    files = {"third_party/benchmark/CMakeLists.txt": None, "third_party/other": ""}
    sha = onnx.commit("Drop benchmark", files)
    project = {
        "setup.py": 'check(os.path.join(root, "onnx", "third_party", "benchmark"))\n',
        "CMakeLists.txt": "\nadd_subdirectory(${ONNX_ROOT}/third_party/benchmark)\n",
        "ci.bat": "cd deps\\onnx\\third_party\\benchmark\\src\r\n",
    }
    assert findings(changes_of(project=project)) == [
        ("third_party/benchmark", "removed", ["CMakeLists.txt:2", "ci.bat:1", "setup.py:1"], sha)
    ]


def test_changed_operators_and_their_lowerings(onnx, changes_of):
    sha = onnx.change_spec("Fix a typo", {"Div-7": schema(deprecated=True)})
    wider, narrower = schema(types=["float", "double", "int8"]), schema(types=["float"])
    onnx.change_spec("More", {"Resize-11": narrower, "Clip-6": wider, "Inverse-11": schema()})
    project = {
        "a.py": "import onnx.backend.test\nmake_node('Div'); make_node('Clip')\n"
        "onnx.backend.test.BackendTest(backend)\n",
        "src/onnx/ops.py": "op.Resize(x)\nop.ResizeLike(x)\nonnx_opset_version()\n",
        "fixed.py": "import onnx\nmake_node('Resize')\nmake_model(graph, opset_imports=ten)\n",
        ".github/spelling.toml": 'words = ["onnx", "Div"]',
    }
    changes = changes_of(project=project)
    assert findings(changes) == [
        ("onnx.backend.test.BackendTest", "new operators", ["a.py:3"], None),
        ("Div-7", "deprecated", ["a.py:2"], sha),
        ("Resize-11", "new version", ["src/onnx/ops.py:1"], None),
    ]
    lowerings = {"Resize": [f"upsample{n}" for n in range(14)], "Relu": ["relu"]}
    text = changelog.plain(changes.with_lowerings(lowerings))
    assert "Resize-11 is a new version (T loses double); 14 lowerings emit it" in text
    assert "Relu" not in text
    assert "lowerings" not in changelog.plain(changes)


def test_upstream_tests_that_will_stop_running(onnx, changes_of):
    data = "onnx/backend/test/data/node/test_div/model.onnx"
    old = onnx.commit("Add", {data: b"\0"})
    onnx.commit("Delete", {data: None})
    project = {"a.py": "from onnx.backend.test import BackendTest\n"}
    assert "loses the stored data of 1 test; you run it at a.py:1" in changelog.plain(
        changes_of(old, project=project)
    )


@pytest.mark.parametrize(
    ("path", "text", "flagged"),
    [
        ("requirements.txt", "onnxruntime==1.20.1", True),
        ("requirements/ci.txt", "onnxruntime-gpu >= 1.17, < 1.23", True),
        ("uv.lock", 'name = "onnxruntime"\nversion = "1.22.0"\n', True),
        ("requirements.txt", "onnxruntime==1.23.2", False),
        ("requirements.txt", "onnxruntime>=1.17", False),
        ("requirements.txt", "# onnxruntime==1.20.1\nonnxruntime-extensions==1.20.1", False),
    ],
)
def test_an_ir_version_ahead_of_onnxruntime(onnx, changes_of, path, text, flagged):
    sha = onnx.change_spec("Add a data type", ir_version=11)
    expected = [("IR 11", "ahead of onnxruntime", [f"{path}:1"], sha)]
    assert findings(changes_of(project={path: text})) == (expected if flagged else [])


def test_raised_floors(onnx, changes_of):
    def declaring(python, *needs):
        table = f'[project]\nrequires-python = "{python}"\ndependencies = {list(needs)}\n'
        return {"pyproject.toml": table}

    old = onnx.commit("Declare", declaring(">=3.9", "numpy>=1.20", "protobuf>=3.20"))
    python = onnx.commit("Python", declaring(">=3.10", "numpy>=1.22", "protobuf>=3.20"))
    sha = onnx.commit("More", declaring(">=3.10", "numpy>=1.22", "protobuf>=4.25", "ml_dtypes"))
    project = {
        "requirements.txt": "numpy<2\nProtobuf==3.20.3\ntypes-protobuf==3.20.3\nml_dtypes==0.1\n",
        "pyproject.toml": '[project]\nrequires-python = ">=3.9"\ndependencies = ["protobuf>=3"]\n',
    }
    changes = changes_of(old, project=project)
    assert findings(changes) == [
        ("protobuf", "floor raised", ["requirements.txt:2"], sha),
        ("python", "floor raised", ["pyproject.toml:2"], python),
    ]
    assert "ml-dtypes (new)\n  numpy>=1.22 (was >=1.20)" in changelog.plain(changes)


def test_a_new_version_that_only_adds_types_reaches_nobody(onnx, changes_of):
    onnx.change_spec("Widen", {"Resize-11": schema(types=["float", "double", "int8"])})
    changes = changes_of(project={"a.py": "import onnx\nmake_model(make_node('Resize'))\n"})
    assert changes.with_lowerings({"Resize": ["upsample"]}).impact == []


def test_every_place_and_the_replacement_are_shown(onnx, changes_of):
    onnx.commit("Rename", {"onnx/helper.py": HELPER.replace("split_complex", "to_pairs")})
    source = "import onnx\n" + "onnx.helper.split_complex([])\n" * 60
    text = changelog.plain(changes_of(project={"a.py": source}))
    assert "a.py:60, a.py:61; upstream offers onnx.helper.to_pairs" in " ".join(text.split())


def test_scopes_aliases_and_fallbacks_decide_what_is_a_use(onnx, changes_of):
    onnx.commit("Tidy", {"onnx/mapping.py": None, "onnx/helper.py": WITHOUT_SPLIT})
    attempt = "try:\n    from onnx.helper import {}\nexcept ImportError:\n    from onnx.{}\n"
    project = {
        "shadowed.py": "from onnx import helper\ndef f(helper):\n    helper.split_complex([])\n",
        "assigned.py": "import onnx\nh = onnx.helper\nh.split_complex([])\n",
        "star.py": "from onnx.helper import *\nsplit_complex([])\n",
        "by_name.py": "from onnx import helper\ngetattr(helper, 'split_complex')\n",
        "else.py": "import onnx\nx = 1 if hasattr(onnx, 'absent') else onnx.helper.split_complex\n",
        "unreached.py": attempt.format("make_node", "helper import split_complex"),
        "no_way_out.py": attempt.format("split_complex", "helper import long_gone"),
    }
    (impact,) = changes_of(project=project).impact
    assert impact.used_at == [
        "assigned.py:3",
        "by_name.py:2",
        "else.py:2",
        "no_way_out.py:2",
        "star.py:2",
    ]

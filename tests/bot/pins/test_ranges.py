"""Ranges: where they are found, whose they are, and what a bump and a retreat do to them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.git.checkout import Checkout
from bot.pins import Range, cap_edits
from bot.pins.source import Source
from bot.pins.splice import spliced
from pipelines.errors import UserError

pytestmark = pytest.mark.usefixtures("index")

HOMES = {
    "pyproject.toml": '[project]\nkeywords = ["ONNX", "onnx"]\ndependencies = [\n  "onnx{}",\n]\n',
    "setup.cfg": "[metadata]\nkeywords =\n  onnx\n[options]\ninstall_requires = onnx{}\n",
    "setup.py": 'NEEDS = [\n "onnx{}"]\nsetup(keywords=["onnx"], install_requires=NEEDS)\n',
    "requirements.txt": "# onnx\nonnx-ir<1.0\nonnx{}  # keep\n",
}


@pytest.mark.parametrize("path", HOMES)
@pytest.mark.parametrize("clauses", ["", ">=1.16", "<1.19"])
def test_a_range_is_found_in_each_manifest(project, path, clauses):
    project.commit("Depend", {path: "\ufeff" + HOMES[path].format(clauses).replace("\n", "\r\n")})
    usage = project.usage()
    line = HOMES[path][: HOMES[path].index("onnx{}")].count("\n") + 1
    assert [(r.place, r.written, r.own) for r in usage.ranges] == [
        (f"{path}:{line}", f"onnx{clauses}", True)
    ]
    assert (usage.anchors, usage.admits("1.19.0")) == ([], clauses != "<1.19")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (">=1.16,<1.19", ">=1.16,<1.20"),
        (" < 1.18.0 , != 1.17.1, >= 1.16", " < 1.20.0 , != 1.17.1, >= 1.16"),
        ("<=1.17.0", "<=1.19.0"),
        ("~=1.17.0", ">=1.17.0,<1.20"),
        ("==1.17.*", ">=1.17,<1.20"),
        (
            "[reference] (>=1.16,<1.18); os_name != 'nt'",
            "[reference] (>=1.16,<1.20); os_name != 'nt'",
        ),
        ("~=1.17", None),
        (">=1.16,<2", None),
    ],
)
def test_a_cap_gives_way_and_the_rest_stays(project, before, after):
    plan = project.planned({"requirements.txt": f"onnx{before}\n"}, old="1.17.0")
    assert plan.texts == ({"requirements.txt": f"onnx{after}\n"} if after else {})
    assert (list(plan.notes), plan.left) == (["requirements.txt:1"] if after else [], {})


@pytest.mark.parametrize(
    ("path", "template", "before", "after"),
    [
        ("pyproject.toml", '[tool.poetry.dependencies]\nonnx = "{}"\n', "~1.17", ">=1.17,<1.20"),
        ("pixi.toml", 'dependencies.onnx.version = "{}"\n', "1.17.*", ">=1.17,<1.20"),
        ("Dockerfile", 'RUN pip install "onnx{}"\n', "<1.18", "<1.20"),
        ("environment.yml", "dependencies: [numpy, 'onnx {}']\n", ">=1.2,<1.18", ">=1.2,<1.20"),
    ],
)
def test_other_tools_caps_give_way_too(project, path, template, before, after):
    plan = project.planned({path: template.format(before)}, old="1.17.0")
    assert plan.texts == {path: template.format(after)}


def test_caps_that_are_there_for_old_versions_stay(project):
    files = {
        "requirements.txt": "onnx>=1.14\n",
        "requirements-min.txt": "onnx<1.18\n",
        "tools/requirements.txt": "onnx<1.15\n",
        "tests/requirements.txt": "onnx<1.18  # 1.18 drops symlinks\n",
    }
    plan = project.planned(files, old="1.18.0")
    assert list(plan.texts) == ["tests/requirements.txt"]
    assert "1.18 drops symlinks" in plan.notes["tests/requirements.txt:1"]
    assert plan.left == {"tools/requirements.txt:1": "`onnx<1.15` still excludes 1.19.0"}


@pytest.mark.parametrize(
    "stray", ["tools/requirements.txt", "requirements-dev.txt", "vendor/setup.cfg"]
)
def test_a_stray_range_does_not_overrule_the_projects_pin(project, stray):
    text = "[options]\ninstall_requires = onnx<1.15" if stray.endswith("cfg") else "onnx<1.15"
    plan = project.planned({"requirements.txt": "onnx==1.17.0", stray: text})
    assert plan.texts == {"requirements.txt": "onnx==1.19.0"}
    assert list(plan.left.values()) == ["`onnx<1.15` still excludes 1.19.0"]


def test_a_row_of_archives_is_no_bare_requirement(project):
    project.commit("Pin", {"deps.txt": "onnx;https://example.com/onnx/archive/v1.17.0.zip;00"})
    assert project.usage().ranges == ()


def test_an_excluded_target_is_refused(project):
    with pytest.raises(UserError, match=r"requirements.txt:1 excludes 1.19.0"):
        project.planned({"requirements.txt": "onnx>=1.16,!=1.19.0\n"}, old="1.17.0")


@pytest.mark.parametrize(
    ("path", "text", "why"),
    [
        ("ci/requirements.txt", "onnx==1.13.0", "the project's own range excludes"),
        ("docs/requirements.txt", "onnx==1.17.0", "documentation"),
        ("src/app/vendor_sdk/make_env.sh", "pip install onnx==1.17.0", "environment of its own"),
        ("requirements-lowest.txt", "onnx==1.16.0", "older version"),
    ],
)
def test_a_stale_pin_is_not_the_base(project, path, text, why):
    project.commit("Depend", {"setup.py": 'setup(install_requires=["onnx>=1.16"])', path: text})
    usage = project.usage()
    assert usage.anchors == []
    assert why in usage.why_aside(usage.pins[0])
    with pytest.raises(UserError, match="Pass --from"):
        project.selection()
    assert project.selection(old=usage.pins[0].version).moving == ()


@pytest.mark.parametrize(
    ("path", "before", "capped"),
    [
        ("requirements.txt", "onnx\n", "onnx<1.18\n"),
        ("requirements.txt", "onnx>=1.16 ; os_name!='nt'\n", "onnx>=1.16,<1.18 ; os_name!='nt'\n"),
        ("Pipfile", '[packages]\nonnx = "*"\n', '[packages]\nonnx = "<1.18"\n'),
    ],
)
def test_a_retreats_cap_is_lifted_by_the_next_bump(project, path, before, capped):
    parent = project.commit("Depend", {path: before})
    edits = cap_edits(project.usage(), "1.18")
    assert edits == {path: capped.encode()}
    project.git("reset", "-q", "--hard", Checkout(project.path).commit(parent, edits, "Cap"))
    assert project.planned({}, old="1.17.0").texts == {path: before}


versions = st.tuples(st.integers(1, 2), st.integers(0, 12), st.integers(0, 2))


@given(versions, versions, versions, st.sampled_from(["<", "<=", "~=", "=="]), st.integers(2, 3))
def test_a_raised_cap_admits_the_target_and_all_that_it_did(cap, step, other, operator, parts):
    def dotted(numbers):
        return ".".join(map(str, numbers))

    def read(text):
        return Range.at(Source(None, "requirements.txt", text.encode()), (0, len(text)))

    target = dotted(a + b for a, b in zip(cap, step, strict=True))
    old = read(f"onnx!=1.3.1,{operator}{dotted(cap[:parts])}{'.*' * (operator == '==')}")
    new = read(spliced(old.source, old.raised_for(target)))
    assert not old.admits(target)
    assert new.admits(target)
    assert (new.floor, new.exact, new.admits("1.3.1")) == (old.floor, None, False)
    assert new.admits(dotted(other)) or not old.admits(dotted(other))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("setup.py", 'MAX = "1.18"\nsetup(install_requires=[f"onnx>=1.16,<{MAX}"])'),
        ("setup.py", 'setup(install_requires=["onnx>=1.16," "<1.18"])'),
        ("setup.py", 'ONNX_VERSION = "1.17.0"\nsetup(install_requires=[f"onnx>={ONNX_VERSION}"])'),
        ("requirements.txt", "onnx>=1.16,\\\n  <1.18"),
        ("constraints.txt", "onnx!=1.19.0"),
    ],
)
def test_a_range_that_cannot_be_moved_is_listed(project, path, text):
    plan = project.planned({path: text, "setup.cfg": HOMES["setup.cfg"].format("==1.17.0")})
    assert list(plan.texts) == ["setup.cfg"]
    assert {place.partition(":")[0] for place in plan.left} == {path}


def test_a_pin_and_a_range_under_other_markers_do_not_judge_each_other(project):
    lines = "onnx==1.17.0; python_version >= '3.10'\nonnx<1.15; python_version < '3.10'\n"
    plan = project.planned({"requirements.txt": lines})
    assert plan.texts == {"requirements.txt": lines.replace("1.17.0", "1.19.0")}
    lines = "onnx==1.16.1; sys_platform == 'win32'\nonnx<1.18; sys_platform != 'win32'\n"
    plan = project.planned({"requirements.txt": lines}, old="1.17.0")
    assert plan.texts == {"requirements.txt": lines.replace("1.18", "1.20")}
    assert "for some platforms only" in plan.left["requirements.txt:1"]


POETRY = '[tool.poetry.dependencies]\nonnx = "{}"\n'


@pytest.mark.parametrize(
    ("path", "template", "before", "after"),
    [
        ("ci.sh", "pip install onnx{} six\n", r"\<1.18", r"\<1.20"),
        ("ci.sh", "pip install onnx{}\n", r"\>=1.16,\<1.18", r"\>=1.16,\<1.20"),
        ("ci.sh", "pip install onnx{}\n", "~=1.17.0", "~=1.19.1"),
        ("ci.sh", "pip install onnx{}\n", "==1.17.*", "==1.19.*"),
        ("ci.sh", "conda install onnx{}\n", "=1.17", "=1.19"),
        ("environment.yml", "dependencies:\n- onnx{}\n", "=1.17", "=1.19"),
        ("environment.yml", "dependencies:\n- conda-forge::onnx{}\n", "=1.17.*", "=1.19.*"),
        ("environment.yml", "dependencies:\n- conda-forge::onnx{}\n", "<1.18", "<1.20"),
        ("pyproject.toml", POETRY, "~1.17 || ~1.15", ">=1.17,<1.20 || ~1.15"),
        ("pyproject.toml", POETRY, "~1.15 || ~1.17", "~1.15 || >=1.17,<1.20"),
        ("pyproject.toml", POETRY, "1.16.1 || 1.17.0", "1.16.1 || 1.19.1"),
        ("pyproject.toml", POETRY, "^1.16 || ~1.17", None),
    ],
)
def test_each_spelling_moves_in_its_own_style(project, path, template, before, after):
    plan = project.planned({path: template.format(before)}, to="1.19.1", old="1.17.0")
    assert plan.texts == ({path: template.format(after)} if after else {})
    assert not [why for why in plan.left.values() if "cannot be read" in why]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("setup.py", 'setup(install_requires=["onnx>=1.16" + CAP])'),
        ("setup.py", 'setup(install_requires=["onnx" + CAP])'),
        ("setup.py", 'ONNX = "onnx>=1.16"\nONNX += CAP\nsetup(install_requires=[ONNX])'),
        ("ci.sh", 'pip install onnx"<1.18"'),
        ("ci.sh", 'pip install "onnx>=1.16,<$CAP"'),
        ("ci.sh", 'pip install "onnx>=1.16${CAP}"'),
    ],
)
def test_a_spelling_in_pieces_is_listed(project, path, text):
    plan = project.planned({path: text + "\n", "requirements.txt": "onnx\n"}, old="1.17.0")
    assert plan.texts == {}
    assert "range at line 1 that cannot be read" in plan.left[path]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements.txt", "six\nonnx==1.17.0+cpu\n"),
        ("requirements.txt", "six\nhttps://example.org/onnx-1.17.0-py3-none-any.whl\n"),
        (".travis.yml", "env:\n  - PYTHON=3.11 ONNX=1.17.0\n"),
    ],
)
def test_the_refusal_names_the_place_of_an_unknown_spelling(project, path, text):
    project.commit("Depend", {path: text})
    with pytest.raises(UserError, match=f"follows its name at {path}:2,"):
        project.usage()

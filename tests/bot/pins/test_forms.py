"""Each sample is a template: filled for the old state and moved, it equals the new filling.

<V> is the version, <C> the commit, <SITE> a loopback server, and <sha256 PATH> a file's hash there.
"""

import base64
import hashlib
import re

import pytest

from bot.git.checkout import Submodule
from pipelines.errors import UserError
from pipelines.revision import Revision

OLD = Revision("release", "1.17.0", "a" * 40, "v1.17.0")
NEW = Revision("release", "1.18.0", "b" * 40, "v1.18.0")
MAIN = Revision("commit", commit="c" * 40)
WEEKLY = Revision("weekly", "1.19.0.dev20250601", "d" * 40)

SAMPLES = {
    "requirements.txt": """\
onnx==<V>  # not onnx==1.17.0
ONNX [reference] == <V> ; python_version >= "3.10"
onnx==1.16.0; python_version < "3.10"
# onnx==1.17.0
onnxruntime==1.17.0
onnx-ir==1.17.0
skl2onnx==1.17.0
tf-onnx==1.17.0
""",
    "ci/requirements-git.txt": """\
onnx @ git+https://github.com/onnx/onnx.git@<C>
-e git+ssh://git@example.com/fork/onnx@v<V>#egg=onnx
git+https://github.com/onnx/onnx-tensorrt@v1.17.0
onnx @ <SITE>/onnx/archive/<C>.zip#sha256=<sha256 onnx/archive/<C>.zip>
""",
    "données/constraints.txt": "onnx===<V>",
    "pyproject.toml": """\
[project]
description = "onnx==1.17.0 is supported"
dependencies = ["numpy", 'onnx==<V>', "onnx (==<V>)", "onnxscript==1.17.0"]  # "onnx==1.17.0"
[tool.poetry.group.dev.dependencies]
onnx = "<V>"
[tool.poetry.dependencies]
onnx = [{ version = "==<V>", python = ">=3.10" }, { version = "1.16.0", python = "<3.10" }]
[tool.uv.sources]
onnx = { git = "https://github.com/onnx/onnx", rev = "<C>" }
[tool.tested]
onnx = "1.17.0"
""",
    "Pipfile": '[packages]\nonnx = "==<V>"\n',
    "setup.py": '''\
"""Needs pip install onnx==1.17.0, or "onnx==1.17.0"."""
setup(install_requires=["onnx==<V>"])
run("python -m pip install onnx==<V>")
raise ImportError("Please pip install onnx==1.17.0")
''',
    "setup.cfg": "[options]\ninstall_requires =\n    onnx==<V>\n; onnx==1.17.0\n",
    "tox.ini": "[testenv]\ndeps = onnx==<V>\n    py311: onnx==<V>\n",
    ".github/workflows/ci.yml": """\
env:
  WANTED: "<V>"
jobs:
  test:
    steps:
      - name: Install onnx==1.17.0
        run: pip install numpy onnx==<V> onnxruntime==1.17.0
      - run: pip install "onnx==${{ env.WANTED }}"
      - uses: actions/checkout@v4
        with:
          repository: onnx/onnx
          ref: v<V>
      - uses: actions/checkout@v4
        with:
          repository: onnx/models
          ref: v1.17.0
""",
    "scripts/install.sh": """\
pip3 install \\
    numpy \\
    "onnx==<V>"
echo "then pip install onnx==1.17.0"
echo "onnx==<V>" >> requirements.txt
conda install -y onnx=<V>
git clone --depth 1 -b v<V> https://github.com/onnx/onnx.git
git clone https://github.com/onnx/onnx.git
cd onnx && git checkout <C>
git clone https://github.com/pybind/pybind11
git checkout v1.17.0
""",
    "scripts/download.sh": """\
wget <SITE>/onnx/archive/v<V>.tar.gz
echo "<sha256 onnx/archive/v<V>.tar.gz>  v<V>.tar.gz" | sha256sum -c
tar xf v<V>.tar.gz && cd /tmp/onnx-<V>
""",
    "scripts/old.sh": """\
curl -o a.zip <SITE>/onnx/archive/<C>.zip && echo <sha1 onnx/archive/<C>.zip> a.zip | sha1sum -c
curl -O <SITE>/onnx/archive/<C>.zip && git checkout 0123456789012345678901234567890123456789
""",
    "deps-columns.txt": "onnx\t<SITE>/onnx/archive/v<V>.zip\t<md5 onnx/archive/v<V>.zip>\n",
    "scripts/versions.sh": 'export ONNX_COMMIT="${ONNX_COMMIT:-<C>}"\nMIN_ONNX_VERSION=1.17.0\n',
    "scripts/install.bat": "REM pip install onnx==1.17.0\nset V=<V>\npip install onnx==%V%\n",
    "utils/generate.py": 'current_onnx_version = "<V>"\nf(\n    onnx_version="1.17.0",\n)\n',
    "Dockerfile": """\
ARG ONNX_VERSION=<V>
ENV ONNX_VERSION=${ONNX_VERSION}
RUN pip install onnx==${ONNX_VERSION} onnxruntime
""",
    "ci/pins/onnx.txt": "# The commit that we build.\n<C>\n",
    "ONNX_VERSION": "<V>",
    "cmake/deps.txt": """\
#onnx;<SITE>/onnx/archive/refs/tags/v1.17.0.zip;0000000000000000000000000000000000000000
onnx;<SITE>/onnx/archive/refs/tags/v<V>.zip;<sha1 onnx/archive/refs/tags/v<V>.zip>
onnx_tensorrt;<SITE>/onnx-tensorrt/archive/v1.17.0.zip;0000000000000000000000000000000000000000
""",
    "CMakeLists.txt": """\
FetchContent_Declare(onnx
  GIT_REPOSITORY https://github.com/onnx/onnx.git  # (upstream)
  GIT_TAG        v<V>
  GIT_SHALLOW ON)
FetchContent_Declare(onnx GIT_REPOSITORY https://github.com/microsoft/onnxruntime GIT_TAG v1.17.0)
#[[
FetchContent_Declare(onnx GIT_REPOSITORY https://github.com/onnx/onnx GIT_TAG v1.17.0)
]]
""",
    "cmake/onnx.cmake": """\
set(ONNX_VERSION "<V>" CACHE STRING "")
set(ONNX_HASH <SHA256 onnx/archive/v<V>.tar.gz>)
ExternalProject_Add(schemas
  URL "<SITE>/onnx/archive/v${ONNX_VERSION}.tar.gz"
  URL_HASH SHA256=${ONNX_HASH})
""",
    "ports/onnx/portfile.cmake": """\
vcpkg_from_github(
    OUT_SOURCE_PATH SOURCE_PATH
    GITHUB_HOST <SITE>
    REPO onnx/onnx
    REF "v${VERSION}"
    SHA512 <sha512 onnx/onnx/archive/v<V>.tar.gz>
)
""",
    "ports/onnx/vcpkg.json": """\
{"name": "onnx", "description": "{", "version-semver": "<V>",
 "dependencies": [{"name": "protobuf", "version>=": "1.17.0"}]}
""",
    "vcpkg.json": """\
{"name": "app", "version": "1.17.0", "overrides": [{"version": "<V>", "name": "onnx"}]}
""",
    "WORKSPACE": """\
# Café
http_archive(
    name = "onnx",
    sha256 = "<sha256 onnx/archive/refs/tags/v<V>.tar.gz>",
    strip_prefix = "onnx-<V>",
    urls = [
        "<SITE>/mirror/onnx/archive/refs/tags/v<V>.tar.gz",
        "<SITE>/onnx/archive/refs/tags/v<V>.tar.gz",
    ],
)
git_repository(name = "schemas", remote = "https://github.com/onnx/onnx", commit = "<C>")
""",
    "third_party/deps.bzl": """\
def repositories():
    COMMIT = "<C>"
    INTEGRITY = "sha256-<base64 onnx/archive/<C>.zip>"
    maybe(
        http_archive,
        name = "com_github_onnx_onnx",
        integrity = INTEGRITY,
        strip_prefix = "onnx-%s" % COMMIT,
        url = "<SITE>/onnx/archive/{commit}.zip".format(commit = COMMIT),
    )
""",
    "recipe/meta.yaml": """\
{% set name = "onnx" %}
{% set version = "<V>" %}
package:
  name: {{ name|lower }}
  version: {{ version }}
source:
  - sha256: <sha256 source/o/onnx/onnx-<V>.tar.gz>
    url: <SITE>/source/{{ name[0] }}/{{ name }}/{{ name }}-{{ version }}.tar.gz
  - url: <SITE>/pybind11/archive/v1.17.0.tar.gz
    sha256: 0000000000000000000000000000000000000000000000000000000000000000
""",
    "literal/recipe.yaml": """\
package:
  name: onnx
  version: <V>
source:
  url:
    - <SITE>/onnx/archive/v<V>.tar.gz
  sha256: <sha256 onnx/archive/v<V>.tar.gz>
""",
    "poetry/pyproject.toml": """\
tool.uv.sources.onnx.git = "https://github.com/onnx/onnx"
tool.uv.sources.onnx.tag = "v<V>"
[tool.poetry.dependencies."onnx"]
extras = ["onnx"]
version = '<V>'
[tool.poetry.group.ci]
dependencies.onnx.version = "<V>"
""",
    "flow.yml": """\
steps: [{with: {repository: onnx/onnx, ref: "v<V>"}}, {with: {onnx-version:\xa0<V>}}]
packages: [numpy, onnx==<V>, onnx=<V>]
description: |
  pip install onnx==1.17.0
""",
    "recipes/onnx/all/conandata.yml": """\
sources:
  "<V>":
    url: "<SITE>/onnx/archive/v<V>.tar.gz"
    sha256: "<sha256 onnx/archive/v<V>.tar.gz>"
patches: {"<V>": []}
""",
    "recipes/onnx/config.yml": 'versions:\n  "<V>":\n    folder: all\n',
    "conanfile.txt": "[requires]\nzlib/1.17.0\nonnx/<V>\n# onnx/1.17.0\n",
    "versions/baseline.json": '{"default": {\n\t"onnx": {"baseline": " <V> ", "port-version": 0}}}',
    "other/DEPS.txt": "ONNX;<SITE>/ONNX/archive/v<V>.zip;<SHA1 ONNX/archive/v<V>.zip>\n",
    "commented.cmake": "x(onnx GIT_REPOSITORY /onnx\n  GIT_TAG <C>  # v<V>\n)\n",
    "tests/add/add.py": '# /// script\n# dependencies = [\n#   "onnx==<V>",\n# ]\n# ///\n',
    "qa/make_models": "#!/bin/bash\nWANTED=<V>\npip3 install onnx==${WANTED}\n",
    "app/meta.yaml": "requirements:\n  run:\n    - onnx <V>\n    - onnx >=1.17.0\n",
    "environment.yml": """\
dependencies:
  - onnx=<V>
  - conda-forge::onnx==<V>
  - onnxruntime=1.17.0
  - pip:
      - onnx==<V>
""",
}

SCRIPTS = ("tests/add/add.py", "qa/make_models")

NOT_PINS = {
    "README.md": "pip install onnx==1.17.0\n",
    "CHANGELOG.txt": "onnx==1.17.0\n",
    "requirements.txt": "onnx>=1.17.0\nonnx==1.17.*\nonnx_tf==1.17.0\nonnx.tools==1.17.0\n",
    "docs/dependencies.txt": "We tested with onnx==1.17.0\nonnx==1.17.0 is the oldest that works\n",
    ".github/ISSUE_TEMPLATE/bug.yml": "placeholder: onnx==1.17.0\n",
    "third_party/onnx/VERSION_NUMBER": "1.17.0\n",
    "onnxruntime_commit.txt": "a" * 40,
    "Dockerfile": "ARG ONNX_VERSION=1.17.0\nRUN pip install onnxruntime==$ONNX_VERSION\n",
    "Dockerfile.both": "ARG V=1.17.0\nRUN pip install onnx==$V onnxruntime==${V}\n",
    "Dockerfile.clone": """\
ARG ONNX_TAG=v1.17.0
RUN git clone https://github.com/microsoft/onnxruntime
RUN git checkout $ONNX_TAG
""",
    "versions.env": "ONNX_RELEASE=1.17.0\n",
    "get.sh": "wget https://example.com/onnxruntime-linux-$ONNX_RELEASE.tgz\n",
    "CMakeLists.txt": "CPMAddPackage(NAME onnx GITHUB_REPOSITORY onnx/onnx GIT_TAG main)\n",
    "Cargo.toml": '[workspace]\nmembers = ["onnx"]\n[dependencies]\nonnx = "1.17.0"\n',
}

SAVED_AS = {
    "lf": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def fill(template, revision, site):
    folder, url = site

    def publish(match):
        algorithm, path = match.groups()
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(path)
        if algorithm == "base64":
            return base64.b64encode(hashlib.sha256(path.encode()).digest()).decode()
        digest = hashlib.new(algorithm.lower(), path.encode()).hexdigest()
        return digest.upper() if algorithm.isupper() else digest

    text = template.replace("<V>", revision.version or "").replace("<C>", revision.commit)
    return re.sub(r"<(\w+) (\S+?)>", publish, text).replace("<SITE>", url)


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_every_form_moves_together_and_nothing_else_changes(project, site, saved_as):
    save = SAVED_AS[saved_as]
    # No interpreter runs a script that is saved as UTF-16.
    samples = {p: text for p, text in SAMPLES.items() if saved_as != "utf-16" or p not in SCRIPTS}
    project.commit("Pin", {path: save(fill(text, OLD, site)) for path, text in samples.items()})
    project.pin_submodule("third_party/onnx", "https://github.com/onnx/onnx.git", OLD.commit)
    expected = {path: save(fill(text, NEW, site)) for path, text in samples.items()}

    edits = project.moved(NEW)

    assert edits.pop("third_party/onnx") == Submodule(NEW.commit)
    for path, content in expected.items():
        assert edits.pop(path, None) == content, path
    assert not edits


def test_namesakes_prose_and_ranges_are_no_pins(project):
    project.commit("Start", NOT_PINS | {"ci/onnx.txt": "a" * 40})
    project.pin_submodule("parsers/onnx", "https://github.com/onnx/onnx-tensorrt.git", "e" * 40)
    project.pin_submodule("data/onnx", "https://github.com/onnx/models", "e" * 40)
    assert [pin.place for pin in project.pins()] == ["ci/onnx.txt:1"]


def test_a_tag_gives_way_to_a_commit_where_the_form_can_hold_one(project, site):
    forms = {
        "deps.txt": "onnx;<SITE>/onnx/archive/{tags}{tag}.zip;<sha1 onnx/archive/{tags}{tag}.zip>",
        "CMakeLists.txt": "CPMAddPackage(NAME onnx GITHUB_REPOSITORY onnx/onnx GIT_TAG {tag})",
        "MODULE.bazel": 'x(url = "<SITE>/onnx/archive/{tag}.zip", strip_prefix = "onnx-{bare}")',
        "requirements.txt": "git+https://github.com/onnx/onnx@{tag}",
    }
    old = {"tags": "refs/tags/", "tag": "v<V>", "bare": "<V>"}
    new = {"tags": "", "tag": "<C>", "bare": "<C>"}
    project.commit("Pin", {p: fill(text.format(**old), OLD, site) for p, text in forms.items()})
    expected = {p: fill(text.format(**new), MAIN, site).encode() for p, text in forms.items()}
    assert project.moved(MAIN) == expected


@pytest.mark.parametrize(
    ("path", "text", "target", "reason"),
    [
        ("requirements.txt", "onnx==<V>", MAIN, "holds a published version"),
        ("environment.yml", "- onnx=<V>", WEEKLY, "only hold a released version"),
        ("environment.yml", "- onnx=<V>=py311h0_0", NEW, "one conda build"),
        ("deps.txt", "onnx;<SITE>/onnx/archive/v<V>.zip;" + "0" * 40, NEW, "404"),
        ("a.cmake", "x(onnx URL <SITE>/onnx/archive/v<V>.zip URL_HASH ${H})", NEW, "its hash"),
        ("a.cmake", "x(onnx GIT_REPOSITORY /onnx GIT_TAG v<V> GIT_SHALLOW ON)", MAIN, "released"),
        ("onnx.sha", "<C>", Revision("release", "1.18.0"), "holds a commit"),
    ],
)
def test_one_pin_that_cannot_move_stops_all(project, site, path, text, target, reason):
    project.commit("Pin", {path: fill(text, OLD, site), "onnx-tag.txt": OLD.tag})
    with pytest.raises(UserError, match=rf"{path}:1 cannot move.*{reason}.*Nothing moved"):
        project.moved(target)


def test_the_package_name_follows_the_kind_of_target(project):
    project.commit("Pin", {"requirements.txt": "onnx[reference]==1.17\n"})
    edits = project.moved(WEEKLY)
    assert edits == {"requirements.txt": b"onnx-weekly[reference]==1.19.0.dev20250601\n"}
    project.commit("Weekly", edits)
    assert project.pins()[0].kind == "weekly"
    assert project.moved(NEW) == {"requirements.txt": b"onnx[reference]==1.18.0\n"}


def test_a_vcpkg_port_revision_starts_again(project):
    manifest = '{"overrides": [{"name": "onnx", "version": "%s", "port-version": %d}]}'
    project.commit("Pin", {"vcpkg.json": manifest % ("1.17.0", 2)})
    assert project.moved(NEW) == {"vcpkg.json": (manifest % ("1.18.0", 0)).encode()}


def test_any_other_dependency_is_served(project, tmp_path):
    (tmp_path / "ml_dtypes-0.6.0.tar.gz").write_text("new")
    files = {
        "requirements.txt": "ML.Dtypes=={0}\nonnx==0.5.0\nml-dtypes-extra==0.5.0\n",
        "a.cmake": f"x(ml_dtypes URL {tmp_path.as_uri()}/ml_dtypes-{{0}}.tar.gz URL_MD5 {{1}})",
        "b.cmake": "x(floats GIT_REPOSITORY git@example.com:us/floats.git GIT_TAG release-{0})",
    }
    project.commit("Pin", {path: text.format("0.5.0", "0" * 32) for path, text in files.items()})
    digest = hashlib.md5(b"new").hexdigest()
    settings = {"name": "ml-dtypes", "upstream": "https://example.com/us/floats"}
    assert project.moved(Revision("release", "0.6.0"), **settings) == {
        path: text.format("0.6.0", digest).encode() for path, text in files.items()
    }

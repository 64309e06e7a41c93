"""Whatever surrounds a pin, moving it changes the pin's bytes and no others."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipelines.errors import UserError
from pipelines.revision import Revision

shared_repository = settings(
    max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
versions = st.tuples(*[st.integers(0, 120)] * 3).map(lambda parts: "%d.%d.%d" % parts)  # noqa: UP031
comments = st.binary(max_size=30).map(lambda text: text.replace(b"\n", b"").replace(b"\r", b""))
namesakes = st.sampled_from([b"onnxruntime", b"onnx-ir", b"onnx_tool", b"tf2onnx", b"# onnx"])
spellings = st.tuples(
    st.sampled_from([b"onnx", b"ONNX", b"  onnx", b"onnx[reference]"]),
    st.sampled_from([b"==", b" == ", b"\t==", b"==="]),
    st.sampled_from([b"", b" ", b"; os_name == 'nt'", b" ; python_version>='3.9'"]),
)


@shared_repository
@given(
    old=versions,
    new=versions,
    rows=st.lists(st.tuples(spellings, comments, namesakes), min_size=1, max_size=5),
    start=st.sampled_from([b"", b"\xef\xbb\xbf"]),
    line_end=st.sampled_from([b"\n", b"\r\n", b"\r"]),
)
def test_only_the_version_changes(project, old, new, rows, start, line_end):
    def listing(version):
        lines = []
        for (name, operator, marker), comment, namesake in rows:
            lines.append(name + operator + version.encode() + marker + b" #" + comment)
            lines.append(namesake + b"==" + old.encode())
        return start + line_end.join(lines)

    project.commit("Pin", {"requirements.txt": listing(old)})
    expected = {"requirements.txt": listing(new)} if old != new else {}
    assert project.moved(Revision("release", new)) == expected


FRAGMENTS = [
    *"\"'()[]{}#\\\n=$:;,%-@ ",
    *("onnx", "onnx==", "1.17.0", "v1.17.0", "ONNX_VERSION", "${ONNX_VERSION}", "pip install "),
    *(
        "set(",
        "x(onnx URL ",
        " GIT_TAG ",
        " GIT_REPOSITORY /onnx",
        "url: ",
        "url = ",
        "name",
        "\n- ",
    ),
    *("file:///onnx/archive/", ".zip", "git+", "git clone ", '"version": ', '"name": "onnx"'),
]
#: One real pin for each kind of file. JUMBLE marks where the format allows any text.
PINNED = {
    "a.cmake": "x(onnx GIT_REPOSITORY /onnx GIT_TAG v1.17.0)\nJUMBLE",
    "a.sh": "pip install onnx==1.17.0\nJUMBLE",
    "deps.txt": "onnx==1.17.0\nJUMBLE",
    "a.bzl": 'x(remote = "/onnx", tag = "v1.17.0", doc = QUOTED)',
    "meta.yaml": "about: QUOTED\nsource: {git_url: /onnx, git_rev: v1.17.0}",
    "vcpkg.json": '{"description": QUOTED, "name": "onnx", "version": "1.17.0"}',
    "pyproject.toml": 'a = QUOTED\n[tool.poetry.dependencies.onnx]\nversion = "1.17.0"',
}


@shared_repository
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=20, max_size=120).map("".join))
def test_a_pin_beside_a_jumble_moves_and_nothing_but_versions_changes(project, jumble):
    def filled(text):
        return text.replace("QUOTED", json.dumps(jumble)).replace("JUMBLE", jumble)

    project.commit("Jumble", {path: filled(text) for path, text in PINNED.items()})
    edits = project.moved(Revision("release", "7.77.7"))
    for path, text in PINNED.items():
        moved = edits[path].decode()
        assert moved.replace("7.77.7", "1.17.0") == filled(text)
        assert moved.startswith("7.77.7", len(filled(text.partition("1.17.0")[0])))


def test_a_file_past_the_limit_is_refused_when_configured(project):
    project.commit("Pin", {"requirements.txt": b"onnx==1.17.0" + b"\n" * (32 << 20)})
    with pytest.raises(UserError, match="larger than 32 MiB"):
        project.pins(files=["requirements.txt"])

"""Whatever surrounds a pin, moving it changes the pin's bytes and no others."""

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
FILE_NAMES = ["a.cmake", "a.sh", "a.bzl", "meta.yaml", "vcpkg.json", "pyproject.toml", "deps.txt"]


@shared_repository
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=20, max_size=120).map("".join))
def test_a_jumble_is_moved_without_harm_or_refused(project, text):
    project.commit("Jumble", dict.fromkeys([*FILE_NAMES, "portfile.cmake"], text))
    try:
        edits = project.moved(Revision("release", "7.77.7"))
    except UserError:
        return
    for content in edits.values():
        assert content.decode().replace("7.77.7", "1.17.0") == text


def test_a_file_past_the_limit_is_refused_when_configured(project):
    project.commit("Pin", {"requirements.txt": b"onnx==1.17.0" + b"\n" * (32 << 20)})
    with pytest.raises(UserError, match="larger than 32 MiB"):
        project.pins(files=["requirements.txt"])

import pytest

from bot.git.checkout import Submodule
from bot.pins import Pin
from pipelines.errors import UserError
from pipelines.revision import Revision

COMMIT = "a" * 40
NEW = Revision("release", "1.18.0", "b" * 40, "v1.18.0")


@pytest.mark.parametrize(
    ("path", "url"),
    [
        ("third_party/onnx", "https://example.com/mirrors/1234.git"),
        ("third_party/onnx", "/srv/onnx-mirror"),
        ("extern/schémas", "git@github.com:onnx/ONNX.git"),
    ],
)
def test_a_submodule_is_known_by_its_path_or_url(project, path, url):
    project.pin_submodule(path, url, COMMIT)
    assert project.pins() == [Pin(path, 0, "submodule", "commit", COMMIT, url)]


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("https://user:secret@example.com/us/app.git", "https://example.com/onnx/onnx.git"),
        ("git@example.com:us/app.git", "git@example.com:onnx/onnx.git"),
        ("/srv/us/app", "/srv/onnx/onnx.git"),
    ],
)
def test_a_relative_submodule_url_starts_from_origin(project, origin, expected):
    project.git("remote", "add", "origin", origin)
    project.pin_submodule("onnx", "../../onnx/onnx.git", COMMIT)
    assert project.pins()[0].upstream == expected


def test_a_tag_given_as_the_submodule_branch_moves_too(project):
    project.pin_submodule("onnx", "https://github.com/onnx/onnx", COMMIT)
    manifest = (project.path / ".gitmodules").read_text() + "\tbranch = v1.17.0\n"
    project.commit("Follow", {".gitmodules": manifest})
    assert project.pins()[0].branch == "v1.17.0"
    assert project.moved(NEW) == {
        "onnx": Submodule(NEW.commit),
        ".gitmodules": manifest.replace("1.17.0", "1.18.0").encode(),
    }
    assert project.moved(Revision("commit", commit="c" * 40)) == {"onnx": Submodule("c" * 40)}


def test_a_commit_given_as_the_submodule_branch_moves_too(project):
    project.pin_submodule("onnx", "https://github.com/onnx/onnx", COMMIT)
    manifest = (project.path / ".gitmodules").read_text() + f"\tbranch = {COMMIT}\n"
    project.commit("Follow", {".gitmodules": manifest})
    assert project.moved(NEW)[".gitmodules"] == manifest.replace(COMMIT, NEW.commit).encode()


def test_configured_files_are_the_only_ones_read_whatever_their_names(project):
    pinned = "onnx==1.17.0\n"
    files = {"PIN": COMMIT, "py.list": pinned, "ci/a.txt": pinned, "requirements.txt": pinned}
    project.commit("Pin", files)
    project.pin_submodule("vendor/x", "/srv/x", COMMIT)
    pins = project.pins(files=["./PIN", "py.list", "ci/*.txt", "ci", "vendor/x/"])
    assert [pin.place for pin in pins] == ["PIN:1", "py.list:1", "ci/a.txt:1", "vendor/x"]


@pytest.mark.parametrize(
    ("name", "message"), [("b.txt", "holds no pin of onnx"), ("c.txt", "has no such file")]
)
def test_a_configured_file_must_hold_a_pin(project, name, message):
    project.commit("Pin", {"a.txt": "onnx==1.17.0", "b.txt": "numpy"})
    with pytest.raises(UserError, match=f"lists {name} .*{message}"):
        project.pins(files=["a.txt", name])


@pytest.mark.parametrize("files", [[], ["src/Version.kt"]])
def test_a_pattern_finds_a_pin_in_any_file(project, files):
    text = "\ufeff// é\r\nval onnx = v{}\r\nval other = v1.17.0\r\n"
    project.commit("Pin", {"src/Version.kt": text.format("1.17.0")})
    edits = project.moved(NEW, files=files, patterns=[r"^val onnx = (\S+)$"])
    assert edits == {"src/Version.kt": text.format("1.18.0").encode()}


@pytest.mark.parametrize(("pattern", "message"), [("(", "not valid"), ("onnx", "must capture")])
def test_a_bad_pattern_is_explained(project, pattern, message):
    project.commit("Pin", {"requirements.txt": "onnx==1.17.0"})
    with pytest.raises(UserError, match=message):
        project.pins(patterns=[pattern])


def test_with_no_pin_the_message_says_what_is_there_instead(project):
    project.commit("Start", {"README.md": "onnx"})
    with pytest.raises(UserError, match=r"Found no pin of onnx.*`files` and `patterns`"):
        project.pins()
    project.write({"requirements.txt": "onnx==1.17.0\n"})
    with pytest.raises(UserError, match=r"requirements.txt has one that is not committed"):
        project.pins()


def test_a_symbolic_link_is_not_rewritten(project):
    (project.path / "requirements-link.txt").symlink_to("onnx==1.17.0")
    project.git("add", ".")
    project.commit("Pin", {"requirements.txt": "onnx==1.17.0"})
    assert list(project.moved(NEW)) == ["requirements.txt"]


def test_other_mentions_are_of_this_dependency_only(project):
    notes = """\
Built with ONNX 1.17.0.
onnxruntime 1.17.0, ONNX Runtime 1.17.0, onnx-ir 1.17.0 and onnx 1.17.01
onnx and onnxruntime 1.17.0
at aaaaaaaaaa
"""
    files = {"requirements.txt": "onnx==1.17.0", "onnx.sha": COMMIT, "é notes.md": notes}
    assert list(project.planned(files).left) == ["é notes.md:1", "é notes.md:4"]

import pytest

from bot.config import Dependency
from bot.pins import Pin, Usage, select_pins
from bot.upstream import Upstream
from pipelines.errors import UserError
from pipelines.revision import Revision
from tests.support.repos import Repo


def pin(value, form="requirement"):
    kind = "commit" if len(value) == 40 else "weekly" if "dev" in value else "release"
    return Pin("file", 1, form, kind, value)


def select(*pins, upstream=None, **settings):
    return select_pins(Usage(None, Dependency("onnx", **settings), pins), upstream)


@pytest.fixture
def history(tmp_path):
    """Main declares the coming version, and each release is tagged on a branch, as in ONNX."""
    repo, commits = Repo.create(tmp_path / "onnx"), {}
    for version in ("1.17.0", "1.18.0"):
        commits[f"before {version}"] = repo.commit("Work", {"VERSION_NUMBER": version})
        repo.git("checkout", "-q", "-b", f"rel-{version}")
        commits[version] = repo.commit("Release")
        repo.git("tag", f"v{version}")
        repo.git("checkout", "-q", "main")
    return Upstream(Dependency("onnx"), str(repo.path)), commits


def test_versions_are_ordered_without_asking_upstream():
    pins = [pin("1.9.0"), pin("1.18"), pin("v1.18.0", "cmake"), pin("1.18.0rc1")]
    selection = select(*pins)
    assert selection.current == Revision("release", "1.18.0")
    assert selection.moving == (pins[1], pins[2])
    assert [(left.pin, left.reason) for left in selection.left_alone] == [
        (pins[0], "pinned at 1.9.0, and only the pins at 1.18.0 move"),
        (pins[3], "pinned at 1.18.0rc1, and only the pins at 1.18.0 move"),
    ]


def test_locks_and_constants_follow_unless_configured():
    pins = [
        pin("1.17.0"),
        pin("1.17.0", "constant"),
        pin("1.19.0", "lock"),
        pin("1.22.0", "constant"),
    ]
    assert select(*pins).moving == (pins[0], pins[1])
    assert select(*pins[1:]).moving == (pins[2],)
    assert select(*pins, files=["file"]).moving == (pins[3],)


def test_commits_are_ordered_among_releases(history):
    upstream, commits = history

    def moving(*values):
        return [p.value for p in select(*map(pin, values), upstream=upstream).moving]

    early, late, tagged = commits["before 1.17.0"], commits["before 1.18.0"], commits["1.17.0"]
    assert moving(early, late) == moving(late, early) == [late]
    assert moving("1.17.0", late) == moving(late, tagged) == [late]
    assert moving(late, "1.18.0") == ["1.18.0"]
    assert moving("1.16.0", tagged, "1.17") == [tagged, "1.17"]
    both = select(pin(tagged), pin("1.17.0"), upstream=upstream)
    assert both.current == Revision("release", "1.17.0", tagged, "v1.17.0")


def test_a_commit_that_upstream_lacks_is_left_alone_unless_it_is_the_only_pin(history):
    upstream, _ = history
    selection = select(pin("e" * 40), pin("1.17.0"), upstream=upstream)
    assert [left.reason for left in selection.left_alone] == ["upstream has no commit eeeeeeeeee"]
    assert select(pin("e" * 40), upstream=upstream).current == Revision("commit", commit="e" * 40)


def test_nothing_is_left_behind_because_upstream_is_out_of_reach(tmp_path, index):
    upstream = Upstream(Dependency("onnx"), str(tmp_path / "gone"))
    with pytest.raises(UserError):
        select(pin("a" * 40), pin("1.17.0"), upstream=upstream)

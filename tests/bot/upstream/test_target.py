from datetime import UTC, datetime, timedelta

import pytest

from bot.upstream.target import newest_revision
from pipelines.cache import cache_root
from pipelines.errors import UserError
from pipelines.revision import Revision


def at(sha):
    return Revision("commit", commit=sha)


def next_name(upstream, current, needs_wheel=False, **options):
    found = newest_revision(upstream, current, needs_wheel=needs_wheel, **options)
    return found and found.name


def test_a_commit_follows_the_default_branch(onnx, reader):
    tip = onnx.commit("Next")
    assert next_name(reader(), at(tip)) is None
    assert not list(cache_root().rglob("*.pack")), "nothing newer needs no fetch"
    assert next_name(reader(), at(onnx.first)) == tip


def test_batches_ignores_and_refusals(onnx, reader):
    a, b, c, d = (onnx.commit(name) for name in "abcd")
    start = at(onnx.first)
    assert next_name(reader(max_commits=2), start) == b
    assert next_name(reader(ignore=[d[:8]]), start) == c
    assert next_name(reader(), start, skip=[d]) is None
    assert next_name(reader(), start, skip=[b]) == d
    assert next_name(reader(max_commits=1), start, skip=[a]) == b


def test_cooldown_picks_the_newest_that_is_old_enough(onnx, reader):
    onnx.now = datetime.now(UTC) - timedelta(days=5.5)
    old = onnx.release("1.1.0")
    cooled = onnx.commit("4.5 days ago")
    onnx.commit("3.5 days ago")
    onnx.release("1.2.0")
    assert next_name(reader(cooldown_days=4), at(onnx.first)) == cooled
    assert next_name(reader(cooldown_days=9), at(onnx.first)) is None
    assert next_name(reader(cooldown_days=4), at(old)) is None
    assert next_name(reader(cooldown_days=2), at(old)) == "1.2.0"


def test_a_commit_at_a_tag_follows_tags(onnx, reader):
    pinned = onnx.release("1.9.0")
    newest = onnx.release("1.10.0")
    onnx.release("1.11.0rc1")
    tip = onnx.commit("Unreleased")
    found = newest_revision(reader(), at(pinned), needs_wheel=False)
    assert found == Revision("release", "1.10.0", newest, "v1.10.0")
    assert next_name(reader(), at(newest)) is None
    assert next_name(reader(track="main"), at(pinned)) == tip


def test_it_never_goes_backwards(onnx, reader):
    onnx.git("branch", "stable")
    onnx.release("1.1.0")
    tip = onnx.commit("Begin 1.2", {"VERSION_NUMBER": "1.2.0\n"})
    for track in ("stable", "rel-1.1.0", "releases"):
        assert next_name(reader(track=track), at(tip)) is None
    assert next_name(reader(track="releases"), at(onnx.first)) == "1.1.0"


def test_a_pin_that_upstream_lost_moves_to_the_tip(onnx, reader):
    assert next_name(reader(), at("1" * 40)) == onnx.first


def test_a_wrong_track_is_explained(onnx, reader):
    with pytest.raises(UserError, match="no branch 'master'"):
        next_name(reader(track="master"), at(onnx.first))
    with pytest.raises(UserError, match="cannot follow the branch main"):
        next_name(reader(track="main"), Revision("release", "1.0.0"), needs_wheel=True)


def test_releases_come_from_the_index(onnx, reader, index):
    tagged = onnx.release("1.1.0", index)
    for version in ("1.0.0", "1.2.0", "1.3.0", "1.4.0", "1.5.0rc1"):
        index.add("onnx", version, {})
    page = index.path / "onnx/index.html"
    links = page.read_text().replace('href="onnx-1.3', 'data-yanked="" href="onnx-1.3')
    page.write_text(links.replace('href="onnx-1.4', 'data-requires-python=">=4" href="onnx-1.4'))
    pinned = Revision("release", "1.0")
    assert next_name(reader(), pinned, True) == "1.2.0"
    assert next_name(reader(None), pinned, True) == "1.2.0"
    assert newest_revision(reader(), pinned, needs_wheel=True, needs_commit=True).commit == tagged
    for ignored in ("1.2", "v1.2.0", "1.2.*", ">=1.2"):
        assert next_name(reader(ignore=[ignored]), pinned, True) == "1.1.0"
    assert next_name(reader(), pinned, True, skip=["1.2.0"]) is None
    assert next_name(reader(), pinned, True, skip=["1.1.0"]) == "1.2.0"
    assert next_name(reader(), Revision("release", "1.3.0"), True) is None


def test_a_weekly_follows_weeklies(reader, index):
    for version in ("1.0.0.dev20200102", "1.0.0.dev20200109"):
        index.add("onnx-weekly", version, {})
    pinned = Revision("weekly", "1.0.0.dev20200102")
    assert next_name(reader(), pinned, True) == "1.0.0.dev20200109"
    assert next_name(reader(ignore=["1.0.0.dev20200109"]), pinned, True) is None


def test_an_index_that_cannot_answer_is_not_up_to_date(reader, index):
    pinned = Revision("release", "1.0.0")
    with pytest.raises(UserError, match="no package named onnx"):
        next_name(reader(), pinned, True)
    index.add("onnx", "1.1.0", {})
    with pytest.raises(UserError, match="no upload dates"):
        next_name(reader(cooldown_days=3), pinned, True)

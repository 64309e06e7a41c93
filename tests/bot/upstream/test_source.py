import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.config import Dependency
from bot.upstream import Upstream, upstream_url
from bot.upstream.compare import compare
from pipelines.cache import cache_root
from pipelines.errors import UserError
from pipelines.revision import Revision
from tests.support.upstream import schema

CLOSED_PORT = "http://someone:hunter2@127.0.0.1:0/onnx/onnx.git"


@pytest.mark.parametrize("form", ["path", "url"])
def test_every_kind_of_name_resolves(onnx, reader, form):
    tagged = onnx.release("1.18.0")
    middle = onnx.commit("Middle")
    tip = onnx.commit("Tip")
    upstream = reader(str(getattr(onnx, form)))
    for name in ("1.18", "1.18.0", "v1.18.0", " refs/tags/v1.18.0\n"):
        assert upstream.resolve(name) == Revision("release", "1.18.0", tagged, "v1.18.0")
    for name in (tagged[:8], tagged, "rel-1.18.0"):
        assert upstream.resolve(name) == Revision("commit", "1.18.0", tagged, "v1.18.0")
    for name in (middle[:7], middle.upper()):
        assert upstream.resolve(name) == Revision("commit", commit=middle)
    assert upstream.resolve("main").commit == upstream.resolve("HEAD").commit == tip
    assert upstream.version_at(middle) == "1.0.0"
    assert upstream.version_at(tagged) == "1.18.0"
    assert upstream.is_ancestor(middle, tip)
    assert not upstream.is_ancestor(tagged, tip)


@pytest.mark.parametrize("name", ["mian", "f" * 40, "abcdef1", "9.9", "--all", "main~1", ""])
def test_an_unknown_name_is_one_message(onnx, reader, index, name):
    onnx.release("1.1.0", index)
    with pytest.raises(UserError, match=r"has no commit, branch, tag or version.*v1\.1\.0"):
        reader().resolve(name)


def test_a_version_resolves_from_the_index_alone(reader, index):
    index.add("onnx", "1.2.0", {})
    for upstream in (reader(), reader(CLOSED_PORT), reader(None)):
        assert upstream.resolve("1.2") == Revision("release", "1.2.0")


def test_a_weekly_is_the_last_commit_before_its_day(onnx, reader, index):
    on_the_second = onnx.commit("2 January")
    onnx.commit("3 January")
    for version in ("1.0.0.dev20200103", "1.5.0.dev20210101"):
        index.add("onnx-weekly", version, {})
    assert reader().resolve("1.0.0.dev20200103").commit == on_the_second
    # Upstream's tip declares 1.0.0, so this clone is too old to know.
    assert reader().resolve("1.5.0.dev20210101") == Revision("weekly", "1.5.0.dev20210101")


def test_credentials_are_neither_printed_nor_stored(onnx, reader, monkeypatch):
    with pytest.raises(UserError, match=r"127\.0\.0\.1:0/onnx/onnx\.git cannot be read") as caught:
        reader(CLOSED_PORT).resolve("main")
    assert "hunter2" not in str(caught.value)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{onnx.url}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", CLOSED_PORT)
    upstream = reader(CLOSED_PORT)
    assert upstream.version_at(onnx.first) == "1.0.0"
    assert upstream.commit_url("abc") == "http://127.0.0.1:0/onnx/onnx/commit/abc"
    stored = [path.read_bytes() for path in cache_root().rglob("*") if path.is_file()]
    assert stored
    assert not any(b"hunter2" in content for content in stored)


def test_a_url_never_becomes_an_option(reader):
    with pytest.raises(UserError, match="is not a git URL or path"):
        reader("--version").resolve("main")


def test_an_empty_folder_does_not_answer_as_the_repository_around_it(onnx, reader):
    (onnx.path / "empty").mkdir()
    with pytest.raises(UserError, match="cannot be read"):
        reader(str(onnx.path / "empty")).resolve(onnx.first)


@pytest.mark.parametrize(
    ("url", "page"),
    [
        ("git@example.com:a/b.git", "https://example.com/a/b"),
        ("ssh://git@example.com:22/a/b", "https://example.com/a/b"),
        ("https://example.com/a/b.git/", "https://example.com/a/b"),
        ("file:///srv/b", None),
    ],
)
def test_web_address(url, page):
    assert Upstream(Dependency("other"), url).web_url == page


def test_the_order_in_which_upstream_is_chosen():
    assert upstream_url(Dependency("onnx", upstream="config"), "option", ["pin"]) == "option"
    assert upstream_url(Dependency("onnx", upstream="config"), None, ["pin"]) == "config"
    assert upstream_url(Dependency("onnx"), None, [None, "pin"]) == "pin"
    assert upstream_url(Dependency("onnx")) == "https://github.com/onnx/onnx"
    assert upstream_url(Dependency("numpy")) is None


@pytest.mark.parametrize("form", ["path", "url"])
def test_export_writes_the_files_and_leaves_upstream_alone(onnx, reader, tmp_path, form):
    onnx.commit("Attributes", {".gitattributes": "README.md export-ignore\n"})
    sha = onnx.pin_submodule("third_party/pybind11", "unused", "1" * 40)
    before = {path: path.stat().st_mtime_ns for path in onnx.path.rglob("*")}
    upstream = reader(str(getattr(onnx, form)))
    upstream.export(sha, tmp_path / "out")
    assert (tmp_path / "out/README.md").read_text() == "# ONNX\n"
    assert (tmp_path / "out/third_party/pybind11").is_dir()
    assert upstream.tree_listing(sha)["third_party/pybind11"] == "1" * 40
    assert {path: path.stat().st_mtime_ns for path in onnx.path.rglob("*")} == before


def _summary(reader, onnx):
    upstream = reader()
    changes = compare(upstream, upstream.resolve(onnx.first), upstream.resolve("main"))
    return len(changes.commits), changes.spec.to_json()["new_version"]


def test_fetches_are_few_and_bring_only_what_is_read(onnx, reader):
    for number in range(8):
        onnx.change_spec("Reword", {"Div-7": schema(f"{number}")}, {"model.onnx": f"{number}"})
    _summary(reader, onnx)
    (clone,) = (cache_root() / "upstream").glob("*/objects/pack")
    assert len(list(clone.glob("*.pack"))) <= 4
    assert not reader().mirror.read_objects([onnx.git("rev-parse", "main:model.onnx")])


def _scramble(path):
    content = bytearray(path.read_bytes())
    content[14:-20] = bytes(len(content) - 34)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("objects/pack/*.pack", os.unlink),
        ("objects/pack/*.pack", _scramble),
        ("objects/pack/*.pack", lambda path: os.truncate(path, 30)),
        ("objects/pack/*.idx", lambda path: os.truncate(path, 30)),
        ("objects", shutil.rmtree),
        ("HEAD", os.unlink),
        ("config", lambda path: path.write_text("[broken")),
        ("refs/kept/*", lambda path: path.write_text("junk")),
    ],
)
def test_a_damaged_cache_is_rebuilt(onnx, reader, pattern, damage):
    onnx.change_spec("Clip", {"Clip-11": schema()})
    assert _summary(reader, onnx) == (1, ["Clip-11"])
    victims = list((cache_root() / "upstream").glob(f"*/{pattern}"))
    assert victims
    for path in victims:
        path.chmod(0o755)
        damage(path)
    onnx.commit("More")
    assert _summary(reader, onnx) == (2, ["Clip-11"])


def test_a_lock_left_by_a_kill_is_cleared(onnx, reader):
    _summary(reader, onnx)
    sha = onnx.commit("More")
    (kept,) = (cache_root() / "upstream").glob("*/refs/kept")
    (kept / f"{sha}.lock").touch()
    assert _summary(reader, onnx) == (1, [])


def test_runs_at_the_same_time_share_the_cache(onnx, reader):
    onnx.change_spec("Clip", {"Clip-11": schema()})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: _summary(reader, onnx), range(4)))
    assert results == [(1, ["Clip-11"])] * 4

import contextlib
import io
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.results import archive
from pipelines.results.archive import UnreadableArchive, extract_results


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as writer:
        for name, data in entries:
            writer.writestr(name, data)
    return content.getvalue()


def extract(content, folder, **options):
    (folder / "in.zip").write_bytes(content)
    extract_results(folder / "in.zip", folder / "out", **options)
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "in.zip")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_results_are_taken_and_links_stay_text(tmp_path):
    link = zipfile.ZipInfo("link.xml")
    link.external_attr = 0o120777 << 16
    entries = [("a\\ü.XML", "1"), ("a/job.json", "2"), ("run.sh", "3"), (link, "in.zip")]
    assert extract(zipped(entries), tmp_path) == {
        "out/a/ü.XML": "1",
        "out/a/job.json": "2",
        "out/link.xml": "in.zip",
    }


@pytest.mark.parametrize(
    "name", ["../a.xml", "b/../../a.xml", "..\\a.xml", "x" * 300 + ".xml", None]
)
def test_unsafe_paths_are_refused(tmp_path, name):
    with pytest.raises(UnreadableArchive, match="unsafe path"):
        extract(zipped([(name or f"{tmp_path}/a.xml", "")]), tmp_path)
    assert not (tmp_path / "a.xml").exists()


def test_one_file_cannot_replace_another(tmp_path):
    with pytest.raises(UnreadableArchive, match="two files of one name"):
        extract(zipped([("a.xml", "red"), ("./a.xml", "green")]), tmp_path)


def test_limits_refuse_before_anything_is_written(tmp_path, monkeypatch):
    content = zipped([(f"{n}.xml", "0" * (1 << 20)) for n in range(3)])
    with pytest.raises(UnreadableArchive, match="more than 2 MiB"):
        extract(content, tmp_path, limit=2 << 20)
    with pytest.raises(UnreadableArchive, match="compression method"):
        extract(zipped([("a.xml", "")], zipfile.ZIP_BZIP2), tmp_path)
    monkeypatch.setattr(archive, "_SMALL_BYTES", 1 << 20)
    with pytest.raises(UnreadableArchive, match="500 times its size"):
        extract(content, tmp_path)
    monkeypatch.setattr(archive, "MAX_FILES", 2)
    with pytest.raises(UnreadableArchive, match="more than 2 result files"):
        extract(content, tmp_path)
    monkeypatch.setattr(archive, "MAX_INDEX_BYTES", 100)
    with pytest.raises(UnreadableArchive, match="has an index of more than"):
        extract(content, tmp_path)
    assert not (tmp_path / "out").exists()


WHOLE = zipped([(zipfile.ZipInfo("a/b.xml"), "report")])


@settings(max_examples=200)
@given(st.integers(0, len(WHOLE) - 1), st.integers(0, 255))
def test_a_damaged_archive_is_refused_or_gives_the_right_content(position, byte):
    damaged = WHOLE[:position] + bytes([byte]) + WHOLE[position + 1 :]
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(UnreadableArchive):
        # With its name damaged, the entry is no longer a report.
        assert extract(damaged, Path(folder)) in ({"out/a/b.xml": "report"}, {})

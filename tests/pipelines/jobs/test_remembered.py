import pytest

from bot.config import Dependency
from bot.upstream import Upstream
from pipelines.jobs.remembered import run_or_recall
from pipelines.jobs.runner import Job, Subject, results_folder

TESTS = """\
import unittest, helper
class Tests(unittest.TestCase):
    def test_fine(self): pass
"""


@pytest.fixture
def is_reused(world, tmp_path, capfd):
    repo = world.project({"test_it.py": TESTS})
    upstream = Upstream(Dependency("onnx"), str(world.upstream.path))
    subject = Subject(repo.path, repo.git("rev-parse", "HEAD"), "onnx", "onnx", None, upstream)
    job = Job(
        "unit", f"date >> {tmp_path}/runs; cd {tmp_path}/code; python -m unittest discover $OLDPWD"
    )

    def is_reused():
        run_or_recall(job, subject, results_folder(tmp_path / "out", job))
        return "Reusing" in capfd.readouterr().err

    return is_reused


def test_results_are_reused_until_something_that_the_job_reads_changes(
    is_reused, tmp_path, monkeypatch
):
    inputs = [tmp_path / "code/helper.py", tmp_path / "models/a.onnx"]
    for path in inputs:
        path.parent.mkdir()
        path.write_text("#")
    monkeypatch.setenv("MODELS", str(tmp_path / "models"))
    assert [is_reused(), is_reused()] == [False, True]
    for path in inputs:
        path.write_text("# changed")
        assert [is_reused(), is_reused()] == [False, True]

import pytest

from bot.config import Dependency
from bot.upstream import Upstream
from pipelines.jobs.remembered import run_or_recall
from pipelines.jobs.runner import Job, Subject, results_folder
from tests.support.forked import fork_bot
from tests.support.jobs import FINE, project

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
    tests = f"cd {tmp_path}/code; python -m unittest discover $OLDPWD"
    job = Job("unit", f"date >> {tmp_path}/runs; ln -s $PWD $BOT_RESULTS/tree; {tests}")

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


@pytest.mark.parametrize(("broken", "options"), [("", ()), ("1.1.0 1.2.0", ("--rerun",))])
def test_earlier_results_do_not_outlive_a_data_file(world, tmp_path, broken, options):
    data = tmp_path / "broken"
    tests = f"""import onnx
{FINE}
def test_data():
    if onnx.__version__ in open({str(data)!r}).read(): raise OSError("cannot load the model")
"""
    repo, verdicts = project(world, tests=tests), []
    for text in (broken, "1.2.0"):
        data.write_text(text)
        answer = fork_bot("bump-onnx", "--json", "--no-fix", *options, cwd=repo).json
        verdicts.append(answer["triage"]["verdict"])
    assert verdicts == ["pass", "fail"]

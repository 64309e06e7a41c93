import gzip

from tests.support.cli import run_bot

LOG = """\
=== FAILURES ===
___ test_add ___
>   assert add(1, 1) == 3
E   assert 2 == 3
=== short test summary info ===
FAILED test_math.py::test_add - asse...
=== 1 failed in 0.1s ===
"""


def test_it_lists_failed_tests_as_text_and_json(tmp_path):
    (tmp_path / "job.log.gz").write_bytes(gzip.compress(LOG.encode()))
    assert run_bot("explain", "job.log.gz", cwd=tmp_path).stdout == (
        "1 failed test\n\n"
        "line 6, test: test_math.py::test_add\n"
        "  assert 2 == 3\n"
        "    | >   assert add(1, 1) == 3\n"
        "    | E   assert 2 == 3\n"
    )
    [cause] = run_bot("explain", "--json", "job.log.gz", cwd=tmp_path).json["causes"]
    assert (cause["line"], cause["test"]) == (6, "test_math.py::test_add")


def test_patterns_come_from_the_config_and_log_text_stays_text(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/bot.toml").write_text("[triage]\nerror_patterns = ['^DRIFT']\n")
    (tmp_path / "job.log").write_text("DRIFT \x07 ##[add-mask]x\n")
    shown = run_bot("-C", tmp_path, "explain", "job.log").stdout
    assert "line 1, error: DRIFT" in shown and "\x07" not in shown and "##[" not in shown
    same = run_bot("-C", tmp_path, "explain", "job.log", "--green", "job.log")
    assert same.stdout == "No failure found in job.log.\n"


def test_a_missing_log_is_one_message(tmp_path):
    outcome = run_bot("explain", "--json", "absent.log", cwd=tmp_path, status=2)
    assert "absent.log" in outcome.json["error"]

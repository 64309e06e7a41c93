from tests.support.cli import run_bot
from tests.support.repos import Repo
from tests.support.results import PASS, fail, write_job

BASE, HEAD = "a" * 40, "b" * 40


def test_the_json_and_the_text(tmp_path):
    old = fail("ValueError: old")
    write_job(tmp_path / "base/unit", {"a": PASS, "b": old}, commit=BASE, pin="1.18.0")
    new = fail("KeyError: 'x'", ">   load()\nE   KeyError: 'x'\n\ntests/test_a.py:3: KeyError")
    write_job(tmp_path / "head/unit", {"a": new, "b": old, "c": PASS}, commit=HEAD, pin="1.19.0")
    arguments = ("-C", tmp_path, "triage", "--head", "head", "--base", "base")

    data = run_bot(*arguments, "--json", status=1).json
    assert data["verdict"] == "fail"
    assert {
        "test": "tests.test_a::a",
        "jobs": ["unit"],
        "reason": "KeyError: 'x'",
        "suspects": [],
        "category": "new",
    }.items() <= data["failures"][0].items()
    assert data["head"]["tests"] == {
        "total": 3,
        "passed": 1,
        "skipped": 0,
        "failed": 2,
        "errors": 0,
    }
    assert data["base"]["runs"]["total"] == 2
    assert (data["added"], data["removed"], data["fixed"]) == (["tests.test_a::c"], [], [])
    assert data["markdown"].startswith("### ❌ Do not merge: 1 new failure, 1 already broken")

    assert run_bot(*arguments, status=1).stdout == (
        """\
Do not merge: 1 new failure, 1 already broken at merge base aaaaaaa.

New failures (1)
  tests.test_a::a  [unit]
    Passes at the base.
    | KeyError: 'x'
    | at tests/test_a.py:3: load()
    $ bot test --onnx 1.19.0 --job unit --only tests.test_a::a

Tests: 1 passed, 2 failed; 1 added. Compared bbbbbbb (pin 1.19.0) with base aaaaaaa (pin 1.18.0).
Add --verbose for every test, traceback and edit.
"""
    )


def test_green_exits_0(tmp_path):
    write_job(tmp_path / "unit", {"a": PASS})
    assert run_bot("triage", "--head", tmp_path).stdout.startswith("Safe to merge: 1 test passed.")


def test_a_name_that_is_not_text_is_still_printed(tmp_path):
    write_job(tmp_path / "unit", {"a": fail("m")}, name="a\ud800b")
    assert "[a?b]" in run_bot("triage", "--head", tmp_path, status=1).stdout


def test_coverage_is_compared_with_the_diff_of_the_two_commits(tmp_path):
    repo = Repo.create(tmp_path / "repo", {"src/a.py": "a\n"})
    commits = {
        "base": repo.git("rev-parse", "HEAD"),
        "head": repo.commit("Add", {"src/a.py": "a\nb\n"}),
    }
    for side, lines in (("base", "DA:1,1\n"), ("head", "DA:1,1\nDA:2,0\n")):
        folder = write_job(tmp_path / side / "unit", {"a": PASS}, commit=commits[side])
        (folder / "lcov.info").write_text(f"SF:/{side}/src/a.py\n{lines}end_of_record\n")
    text = run_bot("triage", "--head", "../head", "--base", "../base", cwd=repo).stdout
    assert "Coverage: Project 50.00% (-50.00%). Patch 0.00%" in text


def test_a_missing_folder_is_one_message(tmp_path):
    assert "does not exist" in run_bot("triage", "--head", tmp_path / "none", status=2).stderr


def test_a_terminal_that_is_not_utf_8_gets_the_report(tmp_path):
    write_job(tmp_path / "unit", {"test_→": fail("ValueError: bad")})
    env = {"PYTHONIOENCODING": "latin-1"}
    assert "test_?" in run_bot("triage", "--head", tmp_path, env=env, status=1).stdout

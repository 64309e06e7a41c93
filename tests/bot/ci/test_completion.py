"""An old failure in someone else's workflow is excused only if it kept nothing from running."""

import pytest

from bot.ci.scripts import actions_of
from bot.ci.shell import Unreadable
from tests.support.ci import EXIT, pytest_log
from tests.support.github.state import Job
from tests.support.results import problems

RED = pytest_log({"a": "ValueError: old"}).split("##[endgroup]\n")[1].replace(EXIT, "")
GREEN = "=== test session starts ===\ncollected 2 items\n=== 2 passed in 0.1s ===\n"
WORKFLOW = ".github/workflows/test.yml"


def step(script, *output, red=False):
    header = f"##[group]Run {script.splitlines()[0]}\n{script}\nshell: bash -e\n##[endgroup]\n"
    return header + "".join(output) + (f"{EXIT}\n" if red else "")


def judged(project, red, green=None, files=None):
    """What is missing, with the same red job on main and on a pull request."""
    github, first = project.github, project.advance(files)
    if green:
        github.add_run(first, [Job("unit", **green)])
    base, pull = project.advance(), project.propose()
    for on in (base, pull):
        github.add_run(on, [Job("unit", "failure", **red)])
    report = project.triage(pull, publish=False)
    assert all(problem.remedy for problem in report.problems)
    assert (report.verdict == "pass") == (not report.problems)
    return " ".join(problems(report))


FILES = {
    "Makefile": "PY ?= python\ntest: a\n\t@$(PY) -m pytest b\na:\n\tpytest a\nx: a\n\t./check\n",
    "ci.sh": "#!/bin/bash\nset -e\npytest a\npython check.py\n",
    "sub/run.sh": "cd ..\nmake a",
}


@pytest.mark.parametrize(
    ("script", "kinds"),
    [
        ("pip install . && CI=1 python3.12 -X dev -m pytest", "setup runner"),
        ("pytest -n $(nproc) a 2>&1 | tee x", "runner harmless"),
        ("uv run --with pytest python check.py  # pytest", "other"),
        ("timeout 10m coverage run -m \\\n  unittest; echo 'a; b'", "runner harmless"),
        ("make -j4 test", "runner runner"),
        ("make x PY=pypy", "runner other"),
        ("./ci.sh", "harmless runner other"),
        ("cd sub; bash -eu run.sh", "harmless harmless runner"),
        ("if [ -f r ]; then pip install -r r; fi\nxvfb-run -a tox -e py", "setup setup driver"),
        ("pytest a || s=1\npytest b || s=1\nexit $s", "runner runner harmless"),
        ("pytest\nv=$(python check.py)", "runner other"),
        ("for d in a b; do pytest $d; done", None),
        ("./check || s=1\npytest || s=1\nexit $s", None),
        ("trap ./check EXIT; pytest", None),
        ("t() { pytest; }; t; t", None),
        ("make -k x", None),
    ],
)
def test_what_a_script_does(script, kinds):
    def read():
        return actions_of(script, ".", lambda path: FILES[path].encode() if path in FILES else None)

    if kinds is None:
        with pytest.raises(Unreadable):
            read()
    else:
        assert " ".join(action.kind for action in read()) == kinds


@pytest.mark.parametrize(
    ("script", "output", "missing"),
    [
        ("make test", [GREEN, RED], ""),
        ("make test", [RED], "shows 1 of the 2 test runs"),
        ("bash ci.sh", [RED], "may never have reached `check.py`"),
        ("pytest -x", [RED.replace("collected 2", "collected 5")], "stopped pytest"),
        ("python run_tests.py\npytest b", [RED], "has no green run"),
    ],
)
def test_the_failed_step_must_have_run_all_its_commands(project, script, output, missing):
    found = judged(project, {"log": step(script, *output, red=True)}, files=FILES)
    assert missing in found and bool(found) == bool(missing)


@pytest.mark.parametrize(("then", "missing"), [("", ""), ("py: commands[1]> mypy\n", "mypy")])
def test_tox_is_held_against_its_last_green_run(project, then, missing):
    begun, failed = "py: commands[0]> pytest\n", "py: exit 1 (0.2 seconds) /w> pytest pid=9\n"
    red, green = step("tox", begun, RED, failed, red=True), step("tox", begun, GREEN, then)
    found = judged(project, {"log": red}, {"log": green}, {"tox.ini": "[testenv]"})
    assert missing in found and bool(found) == bool(missing)


@pytest.mark.parametrize(
    ("written", "when_green", "is_needed"),
    [
        ("run: ./check", "success", True),
        ("uses: actions/upload-artifact@v7", "success", False),
        ("run: ./check, if: github.ref == 'refs/heads/main'", "success", False),
        ("run: ./check, if: matrix.os == 'windows'", "skipped", False),
        ("run: ./check, if: github.event_name == 'pull_request' && matrix.x", "skipped", True),
    ],
)
def test_a_skipped_step_counts_whatever_it_is_called(project, written, when_green, is_needed):
    steps = f"[{{name: Go, run: pytest}}, {{name: Tidy up, {written}}}]"
    files = {WORKFLOW: f"on: [push, pull_request]\njobs: {{unit: {{steps: {steps}}}}}"}
    red = {"log": step("pytest", RED, red=True), "steps": {"Go": "failure", "Tidy up": "skipped"}}
    found = judged(project, red, {"steps": {"Go": "success", "Tidy up": when_green}}, files)
    assert found == ("unit never reached its step 'Tidy up'" if is_needed else "")


def test_a_composite_action_hides_its_skipped_steps(project):
    begun = "##[group]Run ./.github/actions/test\n##[endgroup]\n"
    red = {"log": begun + step("pytest", RED, red=True), "steps": {"Test": "failure"}}
    green = {"log": begun + step("pytest", GREEN) + step("./check")}
    assert judged(project, red, green) == "unit never reached `./check`"


@pytest.mark.parametrize(
    ("branch", "totals", "missing"),
    [
        ("change", "1 passed, 1 skipped", []),
        ("change", "2 skipped", ["unit ran no tests: all were skipped"]),
        ("bot/bump-onnx", "2 passed", []),
        ("bot/bump-onnx", "1 passed, 1 skipped", ["unit passed 1 test fewer than on the old pin"]),
    ],
)
def test_a_green_job_s_log_can_show_that_it_proves_nothing(project, branch, totals, missing):
    pull = project.propose(branch)
    for on, log in ((project.start, GREEN), (pull, GREEN.replace("2 passed", totals))):
        project.github.add_run(on, [Job("unit", log=step("pytest", log))])
    assert problems(project.triage(pull, publish=False)) == missing

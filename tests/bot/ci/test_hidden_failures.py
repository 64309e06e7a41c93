"""A new failure does not hide behind an old one of the same job, or of the same name."""

import pytest

from tests.support.ci import EXIT, pytest_log, step_log
from tests.support.github.state import Job
from tests.support.results import categories

OLD, NEW = "ValueError: old", "KeyError: new"
CTEST = """Test project /w
1/2 Test #1: conv ...............***Failed    0.03 sec
{}
    Start 2: clip
2/2 Test #2: clip ...............   Passed    0.03 sec

50% tests passed, 1 tests failed out of 2

The following tests FAILED:
\t  1 - conv (Failed)"""
LIT = """-- Testing: 2 tests, 1 workers --
FAIL: s :: a.t (1 of 2)
PASS: s :: ok.t (2 of 2)
********************
Failed Tests (1):
  s :: a.t

Testing Time: 0.39s

Total Discovered Tests: 2
  Passed: 1 (50.00%)
  Failed: 1 (50.00%)"""
SUMMARY_ONLY = """=== test session starts ===
collected 2 items
=== short test summary info ===
FAILED test_a.py::test_a - AssertionError: Not equal
{}
=== 1 failed, 1 passed in 0.1s ==="""


def verdict(project, at_base, at_head, **fields):
    pull = project.propose()
    for on, log in ((project.start, at_base), (pull, at_head)):
        project.github.add_run(on, [Job("unit", "failure", log)], **fields)
    return project.triage(pull, publish=False).verdict


@pytest.mark.parametrize(
    ("runner", "log", "before", "after", "expected"),
    [
        ("ctest", CTEST, "Conv differs", "Conv differs", "pass"),
        ("ctest", CTEST, "Conv differs", "Conv differs\nPool differs", "fail"),
        ("ctest", CTEST, "", "", "incomplete"),
        ("lit", LIT, "", "", "incomplete"),
        ("pytest", SUMMARY_ONLY, "Shapes differ", "Shapes differ", "pass"),
        ("pytest", SUMMARY_ONLY, "Shapes differ", "Values differ", "fail"),
    ],
    ids=["ctest-same", "ctest-other", "ctest-silent", "lit-silent", "pytest-same", "pytest-other"],
)
def test_the_reason_goes_on_below_a_test_s_line(project, runner, log, before, after, expected):
    logs = (step_log(runner, log.format(text)) for text in (before, after))
    assert verdict(project, *logs) == expected


@pytest.mark.parametrize(("first", "expected"), [(OLD, "pass"), (NEW, "fail")])
def test_a_report_that_a_later_run_overwrote(project, first, expected):
    failed = f'<testcase classname="tests.test_a" name="a"><failure message="{OLD}"/></testcase>'
    report = f'<testsuite><testcase classname="tests.test_a" name="b"/>{failed}</testsuite>'
    second = pytest_log({"a": OLD}).partition("##[endgroup]\n")[2]
    script = "Run pytest || s=1; pytest || s=1; exit $s"
    logs = (pytest_log({"a": one}).replace("Run pytest", script) for one in (OLD, first))
    before, after = (log.replace(EXIT, second) for log in logs)
    assert verdict(project, before, after, artifacts={"junit": {"r.xml": report}}) == expected


@pytest.mark.parametrize(("statement", "expected"), [("b_body", "pass"), ("other", "fail")])
def test_tests_of_two_files_can_have_one_heading(project, statement, expected):
    log = pytest_log({"a": OLD, "b": OLD}).replace("_ b _", "_ a _").replace("a.py::b", "b.py::a")
    assert verdict(project, log, log.replace("b_body", statement)) == expected


def test_an_exit_status_that_failed_tests_do_not_give(project):
    log = pytest_log({"a": OLD})
    assert verdict(project, log, log.replace("exit code 1", "exit code 3")) == "incomplete"


@pytest.mark.parametrize("order", [("push", "pull_request"), ("pull_request", "push")])
@pytest.mark.parametrize(
    ("other", "expected"),
    [({"a": OLD}, "pass"), ({"a": OLD, "b": NEW}, "fail"), (None, "incomplete")],
)
def test_both_events_of_a_job_count(project, order, other, expected):
    pull = project.propose()
    project.run(project.start, {"a": OLD})
    project.run(pull, {"a": OLD}, event=order[0])
    if other:
        project.run(pull, other, event=order[1])
    else:
        project.github.add_run(pull, {"unit": "in_progress"}, event=order[1])
    assert project.triage(pull, publish=False).verdict == expected


def run_twice(project, on, first, second, outcome="failure"):
    run = project.github.add_run(on, [Job("unit", "failure", first)])
    project.github.add_attempt(run, [Job("unit", outcome, second)])


BOTH = pytest_log({"a": OLD, "b": NEW})
ONLY_OLD = pytest_log({"a": OLD}).replace("collected 2", "collected 3")


@pytest.mark.parametrize(
    ("totals", "category"), [("2 passed", "flaky"), ("1 passed, 1 skipped", "new")]
)
def test_a_re_run_that_keeps_the_old_failure_can_clear_another(project, totals, category):
    pull = project.propose()
    project.run(project.start, {"a": OLD})
    run_twice(project, pull, BOTH, ONLY_OLD.replace("1 passed", totals))
    found = categories(project.triage(pull, publish=False))
    assert sorted(found.values()) == ["broken-at-base", category]


def test_what_came_and_went_at_the_base_is_not_broken_there(project):
    pull = project.propose()
    run_twice(project, project.start, BOTH, ONLY_OLD.replace("1 passed", "2 passed"))
    project.run(pull, {"a": OLD, "b": NEW})
    assert project.triage(pull, publish=False).verdict == "incomplete"


def test_a_re_run_that_skips_the_test_does_not_make_it_flaky(project):
    pull = project.propose()
    project.run(project.start, {})
    skipping = "=== test session starts ===\n=== 1 passed, 1 skipped in 0.1s ===\n"
    run_twice(project, pull, pytest_log({"b": NEW}), skipping, "success")
    assert project.triage(pull, publish=False).verdict == "fail"

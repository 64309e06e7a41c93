import pytest

from pipelines.results.folder import read_results
from tests.support.ci import pytest_log, step_log
from tests.support.results import PASS, fail, write_job


def read(folder):
    [job] = read_results(folder.parent).jobs.values()
    return job


def test_a_job_with_only_a_log_names_its_failed_tests_and_is_not_whole(tmp_path):
    job = read(write_job(tmp_path / "unit", log=pytest_log({"test_x": "KeyError: 'x'"})))
    assert job.faults["tests/test_a.py::test_x"][0].message == "KeyError: 'x'"
    assert [gap.what for gap in job.gaps] == ["left no test report"]


@pytest.mark.parametrize(
    ("template", "first"),
    [
        (
            "[ RUN      ] Op.Adds\nchatter\nop.cc:3: Failure\n{}\n[  FAILED  ] Op.Adds (0 ms)\n",
            "op.cc:3: Failure",
        ),
        (
            f"{'=' * 70}\nFAIL: test_x (m.T.test_x)\n{'-' * 70}\n"
            "Traceback (most recent call last):\n"
            f"{{}}\nAssertionError\n\n{'-' * 70}\nRan 1 test in 0.1s\n\nFAILED (failures=1)\n",
            "Traceback (most recent call last):",
        ),
    ],
    ids=["googletest", "unittest"],
)
def test_a_failed_test_keeps_all_of_its_own_part_of_the_log(tmp_path, template, first):
    body = "\n".join(f"  detail {number}" for number in range(40))
    [[fault]] = read(write_job(tmp_path / "unit", log=template.format(body))).faults.values()
    assert fault.text.startswith(f"{first}\n{body}")
    assert "FAILED" not in fault.text


def test_a_crash_comes_with_its_excerpt(tmp_path):
    log = "Fatal Python error: Segmentation fault\n"
    job = read(write_job(tmp_path / "unit", log=log, exit_status=-11))
    assert (job.faults, job.gaps[0].what) == ({}, "crashed: it was killed by SIGSEGV")
    assert "Segmentation fault" in job.gaps[0].excerpt


def test_a_crash_in_the_log_counts_beside_a_green_report(tmp_path):
    log = step_log("pytest", "Fatal Python error: Segmentation fault")
    assert read(write_job(tmp_path / "unit", {"a": PASS}, log)).gaps[0].what == "crashed"


def test_a_run_that_stopped_at_its_first_failure_is_not_whole(tmp_path):
    log = "!!!!!!!! stopping after 1 failures !!!!!!!!\n"
    job = read(write_job(tmp_path / "unit", {"a": fail("m")}, log, exit_status=1))
    assert "stopped early" in job.gaps[0].what


def test_the_log_does_not_repeat_the_report(tmp_path):
    log = pytest_log({"a": "KeyError: 'x'"})
    job = read(write_job(tmp_path / "unit", {"a": fail("m")}, log, exit_status=1))
    assert (list(job.faults), job.gaps) == (["tests.test_a::a"], [])


def test_a_failed_setup_can_be_the_machine_s_fault(tmp_path):
    log = "OSError: [Errno 28] No space left on device\n"
    job = read(write_job(tmp_path / "unit", log=log, problem="its setup failed"))
    assert job.faults[""][0].kind == "infrastructure"

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.errors import UserError
from pipelines.results.logs import failures, lines, merged_commits

OLD_FAILURE = """\
=== test session starts ===
=== short test summary info ===
FAILED t.py::test_old - assert 0
=== 1 failed in 0.1s ===
"""
TRACEBACK = "Traceback (most recent call last):\n  File 'a.py'\nValueError: {}\n"
EXIT = "##[error]Process completed with exit code 1.\n"


def step(output):
    return f"##[group]Run x\nshell: bash\n##[endgroup]\n{output}"


def test_a_green_job_and_a_silent_one_have_no_cause(explain):
    assert explain(TRACEBACK.format("handled") + "##[error]a matcher's\n" + "done\n" * 9, 0) == []
    assert explain("", 1) == explain("") == explain("Found 0 errors") == []


def test_what_passing_tests_print_is_no_cause(explain):
    printed = "Solver ERROR: bad parameter\n" + TRACEBACK.format("expected")
    assert explain(f"test_a (m.C) ... \n{printed}ok (0.1s)\ntest_b (m.C) ... skip\n") == []
    assert explain(f"{printed}.\nRan 1 test in 0.1s\n\nOK\n") == []
    session = f"=== test session starts ===\n{printed}a.c:1:1: error: x\n=== 1 passed in 1s ===\n"
    assert [cause.text for cause in explain(session + "Docs are stale", 1)] == ["Docs are stale"]


def test_only_the_failing_step_is_blamed(explain):
    log = step("a.c:1:1: error: a probe\n") + step("Docs are stale\n" + EXIT) + step("error: x\n")
    [cause] = explain(log)
    assert (cause.line, cause.text, cause.generic) == (8, "Docs are stale", True)


@pytest.mark.parametrize(
    "log",
    [
        OLD_FAILURE + TRACEBACK.format("new"),
        OLD_FAILURE + "Segmentation fault (core dumped)\n",
        OLD_FAILURE + "=== test session starts ===\nt.py ..F\n",
        OLD_FAILURE + "##[error]The operation was canceled.\n",
        OLD_FAILURE + EXIT + step(""),
        OLD_FAILURE + step("Docs are stale\n"),
        OLD_FAILURE + "py: exit 1 (1.0 seconds)\nThe docs are stale\ndocs: exit 2 (1.0 seconds)\n",
        OLD_FAILURE.replace("1 failed", "2 failed"),
        OLD_FAILURE.replace("=== 1 f", "!!!!! stopping after 1 failures !!!!!\n=== 1 f"),
        OLD_FAILURE.replace("=== 1 f", "INTERNALERROR> KeyError: 1\n=== 1 f"),
        "a.py:1:1: F401 unused\n" + OLD_FAILURE,
        "Ran 3 tests in 1s\n\nFAILED (failures=1)\n" + OLD_FAILURE,
    ],
)
def test_a_second_problem_never_hides_behind_a_failed_test(explain, log):
    assert len(explain(step(OLD_FAILURE + "make: *** [test] Error 1\n" + EXIT))) == 1
    tests = [cause.test for cause in explain(step(log + EXIT))]
    assert "t.py::test_old" in tests and None in tests


@pytest.mark.parametrize(
    "log",
    [
        "WARNING: Retrying after ERROR: HTTP error 503\nerror: bad option",
        "OSError: No space left on device\n" + "carrying on\n" * 99 + "error: bad option",
        "=== test session starts ===\nOSError: No space left on device\n=== 1 passed in 1s ===",
        "=== FAILURES ===\n___ test_a ___\nE   OSError: No space left on device\n1 failed in 1s",
        "ERROR: HTTP error 404 while getting /503/a.whl",
        "requests.exceptions.ConnectionError: Connection reset by peer",
        "Killed",
    ],
)
def test_infrastructure_needs_proof(explain, log):
    assert all(cause.kind != "infrastructure" for cause in explain(log, 1))


def test_lines_of_a_green_log_are_not_blamed(explain, tmp_path):
    green = tmp_path / "green.log"
    green.write_text("2026-01-01T00:00:00.0Z \x1b[31merror: cache miss after 12 ms\x1b[0m\r\n")
    log = "error: cache miss after 7 ms\ncannot open the model"
    assert "cache miss" in explain(log, 1)[0].text
    assert [cause.text for cause in explain(log, 1, green=green)] == ["cannot open the model"]


def test_the_users_patterns_come_first(explain):
    log = "\x1b[1mDRIFT\x1b[0m 3%\n" + "more\n" * 999 + "a.c:1:1: error: x"
    first, second = explain(log, 1, patterns=[r"^DRIFT \d+%$"])
    assert (first.line, first.text, second.kind) == (7, "DRIFT 3%", "build")


@pytest.mark.parametrize(("pattern", "problem"), [("(", "not valid"), ("x*", "empty line")])
def test_a_bad_pattern_is_named(explain, pattern, problem):
    with pytest.raises(UserError, match=problem):
        explain("text", patterns=[pattern])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: "".join(
            f"job\tstep\t2027-01-02T03:04:05.1Z {x}\n" for x in text.splitlines()
        ).encode(),
    ],
)
def test_however_it_was_saved(explain, save):
    text = OLD_FAILURE + TRACEBACK.format("é")
    assert explain(save(text)) == explain(text) != []


def test_lines_are_counted_on_lf_alone(explain):
    [cause] = explain(b"1%\r2%\r\x0c\xff\xe2\x80\xa8\n\n3%\rFAILED t.py::test_a\r4%\n")
    assert (cause.line, cause.test) == (3, "t.py::test_a")


def test_a_damaged_or_oversized_log_is_refused(explain, monkeypatch):
    with pytest.raises(UserError, match="damaged gzip"):
        explain(gzip.compress(OLD_FAILURE.encode())[:-9])
    with pytest.raises(UserError, match="zip archive"):
        explain(b"PK\x03\x04")
    monkeypatch.setattr(lines, "MAX_LOG_BYTES", lines.BLOCK_BYTES)
    with pytest.raises(UserError, match="more than"):
        explain(gzip.compress(b"x" * (2 * lines.BLOCK_BYTES)))


def test_a_limit_is_said_aloud(explain, monkeypatch):
    monkeypatch.setattr(failures, "MAX_TESTS", 3)
    causes = explain("".join(f"--- FAIL: Test{n} (0s)\n" for n in range(5)))
    assert [cause.kind for cause in causes] == ["test"] * 3 + ["limit"]
    errors = explain("".join(f"a.c:{n}:1: error: x\n" for n in range(200)), 1)
    assert (errors[0].line, errors[-1].kind) == (7, "limit")


def test_long_names_stay_distinct(explain):
    causes = explain("".join(f"FAILED t.py::test_a[{'x' * 900}{n}]\n" for n in range(2)))
    assert len({cause.test for cause in causes}) == 2


def test_the_commits_that_checkout_merged(tmp_path):
    log = tmp_path / "job.log"
    log.write_text("HEAD is now at 1234567 Fix a typo\n")
    assert merged_commits(log) is None
    log.write_text(
        f"2027-01-02T03:04:05.1Z HEAD is now at 1234567 Merge {'a' * 40} into {'b' * 40}\n"
    )
    assert merged_commits(log) == ("a" * 40, "b" * 40)


FILLER = st.sampled_from(["", "ok", "\r", "é" * 40, "t.py::test_error PASSED", "x" * 300])


@given(st.lists(FILLER | st.none(), max_size=40), st.integers(64, 400))
def test_no_failure_is_lost_at_the_edge_of_a_block(explain, parts, size):
    text = [f"FAILED t.py::test_{n}" if x is None else x for n, x in enumerate(parts, 1)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "BLOCK_BYTES", size)
        causes = explain("\n".join(text).encode())
    expected = [(n, f"t.py::test_{n}") for n, x in enumerate(parts, 1) if x is None]
    assert [(cause.line, cause.test) for cause in causes] == expected


PIECES = [
    *(OLD_FAILURE + TRACEBACK + step(EXIT)).splitlines(),
    *["=== FAILURES ===", "___ test_a ___", "E   ", "--- Captured stdout ---", "=" * 70, "FAIL: a"],
    *["##[error]", "  1) a", "Error:", "rake aborted!", "+ exit 1", "Killed", "Ran 1 test in 1s"],
    *['" exited with 124.', "[gw0] FAILED a::b", "[  FAILED  ] A.b (1 ms)", "\x1b[", "\r", " "],
]


@given(st.lists(st.sampled_from([f"{x}\n".encode() for x in PIECES]) | st.binary(max_size=9)))
def test_any_bytes_give_causes_on_real_lines(explain, pieces):
    log = b"\n" + b"".join(pieces)
    for cause in explain(log):
        assert 1 <= cause.line <= log.count(b"\n") + 1
        assert cause.generic or cause.kind != "limit"


def test_equal_messages_about_different_places_are_different_causes(explain):
    log = "".join(f"F401 `os` imported but unused\n --> {name}.py:1:8\n" for name in "ab")
    assert [cause.error for cause in explain(log, 1)] == ["--> a.py:1:8", "--> b.py:1:8"]


def test_a_runner_lost_after_the_exit_status(explain):
    log = step("building\n" + EXIT + "##[error]The runner has received a shutdown signal.\n")
    assert [cause.kind for cause in explain(log)] == ["infrastructure"]

"""Python jobs whose logs hold more than the failure: retries, wrappers and several runs."""

import pytest

BEGIN = "=== test session starts ===\n"
EXIT = "##[error]Process completed with exit code 1.\n"
RULED = f"{'=' * 70}\nERROR: test_a (m.C)\n{'-' * 70}\n"


def traceback(error):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\n{error}\n'


def summary(error, test="t.py::test_a"):
    return f"{BEGIN}=== short test summary info ===\nFAILED {test} - {error}\n1 failed in 1s\n"


def report(error):
    return f"{BEGIN}=== FAILURES ===\n___ test_a ___\nE   {error}\nt.py:3: X\n1 failed in 1s\n"


def verbose(error):
    return report(error).replace(BEGIN, BEGIN + "t.py::test_a FAILED\n")


def unittest(error):
    return f"{RULED}{traceback(error)}Ran 1 test in 1s\n\nFAILED (errors=1)\n"


def gtest(error):
    return f"[ RUN      ] A.b\na.cc:9: Failure\n{error}\n[  FAILED  ] A.b (0 ms)\n"


def step(output):
    return f"##[group]Run x\nshell: bash\n##[endgroup]\n{output}"


@pytest.mark.parametrize("between", ["py311: exit 1 (1.0 seconds)\n", EXIT + step("")])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (summary, summary),
        (report, report),
        (summary, verbose),
        (verbose, summary),
        (unittest, unittest),
        (gtest, gtest),
    ],
)
def test_a_second_error_of_one_test_is_not_lost(explain, first, second, between):
    def failure(*errors):
        causes = explain(step(first(errors[0]) + between + second(errors[1]) + EXIT))
        [cause] = [cause for cause in causes if cause.test]
        return cause

    assert failure("KeyError: old", "KeyError: old").error == "KeyError: old"
    cause = failure("KeyError: old", "OSError: new")
    assert set(cause.error.split("; then ")) == {"KeyError: old", "OSError: new"}
    assert "KeyError: old" in cause.context and "OSError: new" in cause.context


def test_an_error_that_was_cut_says_so(explain):
    [long] = explain(summary("x" * 999) + summary("OSError: new"))
    assert long.error.endswith("...; then OSError: new...")
    [many] = explain("".join(summary(f"KeyError: {n}") for n in range(9)))
    assert many.error.endswith("KeyError: 4...")


@pytest.mark.parametrize(
    "retry", ["Retrying single test...\n" + BEGIN, BEGIN + "run-last-failure: rerun previous 1\n"]
)
def test_a_test_that_passed_when_tried_again_comes_last(explain, retry):
    flaky, real = summary("OSError") + retry + "1 passed in 1s\n", summary("no", "t.py::test_b")
    assert [cause.test for cause in explain(flaky + real, 1)] == ["t.py::test_b", "t.py::test_a"]
    assert explain(flaky + traceback("KeyError: 1"), 1)[0].text == "KeyError: 1"
    still = summary("OSError") + retry + "FAILED t.py::test_a - OSError\n1 failed, 1 passed in 1s\n"
    assert explain(still + real, 1)[0].test == "t.py::test_a"


def test_other_runners_count_unless_a_pytest_test_printed_them(explain):
    printed = BEGIN + unittest("KeyError: 1") + "--- FAIL: TestSum (0s)\n"
    assert explain(printed + "=== 1 passed in 1s ===\n") == []
    for status in (0, 1):
        assert [cause.test for cause in explain(printed, status)][:2] == ["m.C.test_a", "TestSum"]
    earlier = RULED + traceback("KeyError: 1") + BEGIN + "=== 1 passed in 1s ===\n"
    assert [cause.test for cause in explain(earlier)] == ["m.C.test_a"]


def test_a_step_that_the_job_went_on_from_comes_later(explain):
    install = step("ERROR: No matching distribution found for extra\n" + EXIT)
    assert explain(install + step(summary("no") + EXIT))[0].kind == "test"
    assert explain(install + step(summary("ImportError", "t.py") + EXIT))[0].kind == "dependency"
    tolerated = install + "##[end-action id=a;outcome=failure;conclusion=success]\n"
    causes = explain(tolerated + step("error: real\n" + EXIT))
    assert [cause.kind for cause in causes] == ["error", "dependency"]


def test_an_action_ends_on_its_reason(explain):
    log = "##[group]Run a/b@v1\n##[endgroup]\n##[error]Upload went wrong\n##[error]Not authorised\n"
    assert explain(log)[0].text == "Not authorised"


FRAMES = '  File "a.py", line 1, in f\n    f()\n'
#: A log, and the error of each test that it names.
RUNNERS = {
    "trial": (
        f"{'=' * 79}\n[ERROR]\n{traceback('builtins.KeyError: 1')}\nm.C.test_a\nm.C.test_b\n"
        f"{'-' * 79}\nRan 2 tests in 1s\n\nFAILED (errors=2)",
        {"m.C.test_a": "builtins.KeyError: 1", "m.C.test_b": "builtins.KeyError: 1"},
    ),
    "stestr": (
        "{0} m.C.test_a [0.1s] ... FAILED\n" + traceback("KeyError: 1") * 2 + "Ran: 1 tests in 1s",
        {"m.C.test_a": "KeyError: 1"},
    ),
    "green": (f"Error in m.C.test_a\n{FRAMES}KeyError: 1", {"m.C.test_a": "KeyError: 1"}),
    "zope": (
        "Error in test test_a (m.C)\n" + traceback("KeyError: 1"),
        {"m.C.test_a": "KeyError: 1"},
    ),
    "sympy": (
        "___ a/test_b.py:test_c ___\n" + traceback("KeyError: 1"),
        {"a/test_b.py:test_c": "KeyError: 1"},
    ),
    "absltest": (
        "[  FAILED  ] C.test_a\n" + unittest("KeyError: 1"),
        {"m.C.test_a": "KeyError: 1"},
    ),
    "doctest": (
        'File "m.py", line 3, in m.f\nFailed example:\n    f()\nExpected:\n    2\nGot:\n    1\n'
        "******\n1 items had failures:",
        {"m.f": "Failed example: f() Expected: 2 Got: 1"},
    ),
    "behave": ("Failing scenarios:\n  a.feature:3  Logs in", {"a.Logs in": None}),
    "robot": ("Logs in     | FAIL |\nNo button", {"Logs in": "No button"}),
    "run_test.py": (
        summary("no") + "FAILED CONSISTENTLY: test/t.py::test_a\n"
        "FAILED CONSISTENTLY: test/t.py::test_dies",
        {"t.py::test_a": "no", "t.py::test_dies": None},
    ),
    "pytest-flake8": (
        "=== FAILURES ===\n___ FLAKE8-check ___\na.py:1:1: F401 x\n"
        "___ FLAKE8-check ___\nb.py:1:1: E501 y\n=== 2 failed in 1s ===",
        {"a.py::FLAKE8-check": "a.py:1:1: F401 x", "b.py::FLAKE8-check": "b.py:1:1: E501 y"},
    ),
    "a heading that a test printed": (
        "=== FAILURES ===\n___ test_a ___\nE   no\n___ Results ___\n=== 1 failed in 1s ===",
        {"test_a": "no"},
    ),
    "live logging": (
        summary("no").replace(BEGIN, BEGIN + "ERROR app.py - handled\n"),
        {"t.py::test_a": "no"},
    ),
    "pytest outside its root": (summary("no", "::test_a"), {"::test_a": "no"}),
    "pytest behind a prefix": (
        "".join(f"[py] {line}\n" for line in summary("no").splitlines()),
        {"t.py::test_a": "no"},
    ),
}


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_failed_test_and_nothing_else(explain, runner):
    log, errors = RUNNERS[runner]
    for status in (None, 1):
        assert [(one.test, one.error) for one in explain(log, status)] == list(errors.items())


#: ">" marks the cause.
STOPS = {
    "pip fell back": "a.c:1:1: error: x\nFailed to build a\nSuccessfully installed a\n>No docs",
    "a probe": "_configtest.c:1:2: fatal error: a.h\n" + traceback(">ImportError: x"),
    "pdm": "Resolving\n>[PdmUsageError]: Stale lock\nSee the log.",
    "tried again": 'OSError: reset\nThe command "a" failed. Retrying, 2 of 3.\n>No docs',
    "warnings were allowed": "a.rst:3: ERROR: indent\nbuild succeeded, 1 warning.\n>No docs",
    "tox went on": ">a.py:1:1: F401 x\na: exit 1 (1 seconds)\nSuccessfully installed b\nbye",
    "pip's build output": "  error: subprocess-exited-with-error\n  │ exit code: 1\n"
    ">      use_2to3 is gone\n      [end of output]\n"
    "\u00d7 Encountered error while generating package metadata.",
    "cython": ">    a.pyx:3:1: undeclared\n" + traceback("Cython.Errors.CompileError: a.pyx"),
    "torchrun": traceback(">ValueError: shape") + traceback("torch.errors.ChildFailedError:"),
    "at exit": traceback(">KeyError: 1") + "Exception ignored in: f\n" + traceback("OSError: x"),
    "a reason to abort": ">dyld[4]: Library not loaded: a\nrun.sh: line 1: 4 Abort trap: 6   a",
    "a long stack": f">t.py .+++ Timeout +++\n{FRAMES * 50}+++ Timeout +++",
    "a diff": ">diff --git a/a b/a\n@@ -1 +1 @@\n-old\n ValueError: quoted",
    "any linter": "Checking:\n>a.md:3: teh ==> the\nb.md:9: teh ==> the",
    "strict docs": ">WARNING -  a is gone\nWARNING -  b\nAborted with 2 warnings in strict mode!",
    "a logger": ">2027-01-02 03:04:05 - a - ERROR - stale\n2027-01-02 03:04:06 INFO missing: 0",
    "conftest": "ImportError while loading conftest 'c.py'.\nc.py:2: in <module>\n>E   c.Boom: x",
    "a hook": f"{BEGIN}>INTERNALERROR> c.Boom: x\n=== no tests ran in 1s ===",
    "nox": "nox > Running session a\n>nox > Session a failed: Python interpreter 3.7 not found.",
    "lintrunner": ">>>> Lint for a.py:\n  Warning (FMT) format\n\nLint failed!",
}


@pytest.mark.parametrize("case", STOPS)
def test_the_line_that_stopped_the_step(explain, case):
    lines = STOPS[case].split("\n")
    [expected] = [line[1:].strip() for line in lines if line[:1] == ">"]
    log = "starting\n\n" + "\n".join(line.removeprefix(">") for line in lines)
    assert explain(log, 1)[0].text == expected


def test_a_bare_summary_above_the_report_points_to_the_report(explain):
    log = "FAIL t.py::test_a\n=== FAILURES ===\n___ test_a ___\nE   assert 0\n1 failed in 1 seconds"
    assert [(cause.line, cause.test) for cause in explain(log)] == [(3, "t.py::test_a")]

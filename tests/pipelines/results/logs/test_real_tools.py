"""Logs that pytest, unittest and a compiler write here and now."""

import os
import shutil
import subprocess
import sys

import pytest

SUITE = """
import logging, traceback, pytest

def test_noisy_but_passing():
    print("a.c:1:1: error: expected\\nFAILED tests/other.py::test_printed - no")
    try:
        1 / 0
    except ZeroDivisionError:
        traceback.print_exc()

@pytest.mark.parametrize("text", ["a - b", "x] FAILED [y", "p::q.r"])
def test_odd_ids(text):
    raise KeyError("odd")

class TestGroup:
    def test_chained(self):
        try:
            raise OSError("inner")
        except OSError as error:
            raise ValueError("outer") from error

    def test_same(self):
        print("Traceback (most recent call last):\\n  File 'x'\\nTypeError: printed")
        raise IndexError("first file")

@pytest.fixture
def broken():
    raise RuntimeError("no fixture")

def test_setup(broken):
    pass

@pytest.fixture
def leaky():
    yield
    raise OSError("teardown")

def test_twice(leaky):
    raise EOFError("call")

@pytest.mark.xfail
def test_expected():
    assert False
"""
ERRORS = {
    "test_a.py::test_odd_ids[a - b]": "KeyError: 'odd'",
    "test_a.py::test_odd_ids[x] FAILED [y]": "KeyError: 'odd'",
    "test_a.py::test_odd_ids[p::q.r]": "KeyError: 'odd'",
    "test_a.py::TestGroup::test_chained": "ValueError: outer",
    "test_a.py::TestGroup::test_same": "IndexError: first file",
    "test_a.py::test_setup": "RuntimeError: no fixture",
    "test_a.py::test_twice": "EOFError: call; then OSError: teardown",
    "test_b.py::TestGroup::test_same": "IndexError: second file",
}
SECOND = "class TestGroup:\n    def test_same(self):\n        raise IndexError('second file')\n"


@pytest.fixture
def output_of(tmp_path):
    def run(files, *command):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        env = {"PATH": os.environ["PATH"], "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, cwd=tmp_path, env=env, **options).stdout

    return run


def pytest_with(flags):
    return sys.executable, "-m", "pytest", *flags.split()


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-q -rN",
        "-vv --color=yes",
        "-v -rN --tb=short --color=yes",
        "-rA --tb=native",
        "-v -p xdist.plugin -n1 --color=yes",
    ],
)
def test_pytest_gives_each_failed_test_once_with_its_error(explain, output_of, flags):
    log = output_of({"test_a.py": SUITE, "test_b.py": SECOND}, *pytest_with(flags))
    for status in (None, 1):
        causes = explain(log, status)
        assert {cause.test: cause.error for cause in causes} == ERRORS
        assert len(causes) == len(ERRORS)
        assert all(
            cause.error.split(";")[0] in cause.context and not cause.generic for cause in causes
        )


def test_failures_that_pytest_only_counts_are_not_lost(explain, output_of):
    [cause] = explain(output_of({"test_b.py": SECOND}, *pytest_with("-q -rN --tb=no")), 1)[-1:]
    assert (cause.kind, cause.generic) == ("limit", True)
    assert "counted 1" in cause.text


def test_a_collection_error_names_the_file_and_says_that_the_rest_did_not_run(explain, output_of):
    broken, stopped = explain(output_of({"test_a.py": "def f(:\n"}, *pytest_with("")), 2)
    assert (broken.test, broken.error) == ("test_a.py", "SyntaxError: invalid syntax")
    assert stopped.kind == "limit"


def test_a_broken_conftest(explain, output_of):
    log = output_of({"conftest.py": "import absent\n"}, *pytest_with(""))
    assert "No module named 'absent'" in explain(log, 4)[0].text


def test_subtests_belong_to_their_test(explain, output_of):
    source = """
def test_many(subtests):
    for n in range(3):
        with subtests.test("case", n=n):
            assert n == 0
"""
    for flags in ("", "-v"):
        [cause] = explain(output_of({"test_a.py": source}, *pytest_with(flags)), 1)
        assert cause.test == "test_a.py::test_many"
        assert cause.error.startswith("assert 1 == 0; then assert 2 == 0")


CRASH = """
import os, resource
def test_old(): assert 0
def test_dies():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()
"""


@pytest.mark.parametrize("flags", ["", "-v", "-p xdist.plugin -n1"])
def test_a_crash_does_not_hide_behind_an_earlier_failure(explain, output_of, flags):
    causes = explain(output_of({"test_a.py": CRASH}, *pytest_with(flags)), 134)
    named = [cause.test for cause in causes if cause.test]
    assert named == ["test_a.py::test_old"] * bool(flags) + ["test_a.py::test_dies"]
    assert any(cause.kind == "limit" for cause in causes) == ("xdist" not in flags)


def test_a_session_that_a_failed_test_printed_is_not_the_projects(explain, output_of):
    source = """
def test_plugin(pytester):
    pytester.makepyfile(test_inner="def test_inner(): assert 0")
    pytester.runpytest().assert_outcomes(passed=1)
def test_later(): assert 0
"""
    causes = explain(output_of({"test_a.py": source}, *pytest_with("-p pytester")), 1)
    assert [cause.test for cause in causes] == ["test_a.py::test_plugin", "test_a.py::test_later"]


@pytest.mark.parametrize("flags", [[], ["-v"], ["-b"]])
def test_unittest(explain, output_of, flags):
    source = """
import logging, unittest
class Case(unittest.TestCase):
    def test_logs(self):
        try: 1 / 0
        except Exception: logging.exception("handled")
    def test_fails(self):
        "With a docstring."
        self.assertEqual(1, 2)
    def test_chained(self):
        try: 1 / 0
        except Exception: raise KeyError("outer")
    def test_sub(self):
        for n in (1, 2):
            with self.subTest(n=n): self.fail("sub")
"""
    log = output_of({"test_a.py": source}, sys.executable, "-m", "unittest", *flags)
    assert {cause.test: cause.error for cause in explain(log, 1)} == {
        "test_a.Case.test_chained": "KeyError: 'outer'",
        "test_a.Case.test_fails": "AssertionError: 1 != 2",
        "test_a.Case.test_sub": "AssertionError: sub",
    }


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("int main() { int unused; return first; }\nint g() { return second; }", "first"),
        ("int absent(void);\nint main() { return absent(); }", "absent"),
    ],
)
def test_the_compilers_or_linkers_first_error(explain, output_of, source, expected):
    log = output_of({"a.c": source}, "cc", "-Wall", "-fdiagnostics-color=always", "a.c")
    cause = explain(log, 1)[0]
    assert cause.kind == "build" and expected in cause.context and "\x1b" not in cause.context
    assert "second" not in cause.text and not cause.generic

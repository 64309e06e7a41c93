"""Base and head folders of pytest-style JUnit XML, the size of a large op test suite.

At scale 1 the head has 156,149 runs in 18 files. At every scale, 4 tests fail on both sides, 6 are
added and 129 are renumbered.
"""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

JOBS = [f"{system}-env{letter}" for system in ("ubuntu", "macos", "windows") for letter in "abcdef"]
_OPS = "tests.function_libs.torch_lib.ops_test.TestOutputConsistencyFullGraphCPU"
_FAMILY = "tests.function_libs.torch_lib.ops_test.TestFunctionValidity"
_OP_TESTS, _OP_RUNS, _PASSING_SHARE = 10_296, 153_389, 0.22
_WHY = "Op does not support this dtype: the type constraints of its inputs exclude it"
_SKIPPED = f'<skipped type="pytest.skip" message="{_WHY}">tests/ops_test.py:171: {_WHY}</skipped>'

#: A test's class, its name, and the body of its run in each job that runs it.
Case = tuple[str, str, dict[str, str]]


def _letters(number: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def _failure(number: int, shift: int) -> str:
    frames = "".join(
        f'  File "/tmp/bot-{shift:08}/tests/ops_test.py", line {line + shift}, in check_{line}\n'
        "    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol)\n"
        for line in range(200, 230)
    )
    message = f"AssertionError: Tensor-likes are not close! Mismatched elements: {number} / 25000"
    return f'<failure message="{message}">{frames}</failure>'


def _cases(is_head: bool, scale: int, failures: int) -> Iterator[Case]:
    rng, tests = random.Random(1022), _OP_TESTS * scale
    for index in range(tests):
        jobs = rng.sample(JOBS, _OP_RUNS * scale // tests + (index < _OP_RUNS * scale % tests))
        runs = {job: "" if rng.random() < _PASSING_SHARE else _SKIPPED for job in jobs}
        if index < failures:
            runs[jobs[0]] = _failure(index, is_head)
        yield _OPS, f"test_output_match_opinfo__softmax_{_letters(index)}_cpu_float32", runs
    passing = dict.fromkeys(JOBS[:10], "")
    family = [_letters(index) for index in range(266)]
    family[137:137] = ["inserted"] * is_head
    for index, op in enumerate(family):
        yield _FAMILY, f"test_function_has_op_schema_{index:03}_aten_{op}", passing
    for index in range(9 if is_head else 4):
        yield _OPS, f"test_output_match_opinfo__other_{_letters(index)}_cpu_float32", passing


def write_sides(folder: Path, scale: int = 1, failures: int = 4) -> None:
    for side in ("base", "head"):
        (folder / side).mkdir(parents=True)
        with ExitStack() as stack:
            files = {
                job: stack.enter_context((folder / side / f"{job}.xml").open("w")) for job in JOBS
            }
            for file in files.values():
                file.write('<?xml version="1.0"?><testsuites><testsuite name="pytest" time="270">')
            for classname, name, runs in _cases(side == "head", scale, failures):
                for job, body in runs.items():
                    end = f">{body}</testcase>" if body else " />"
                    files[job].write(
                        f'<testcase classname="{classname}" name="{name}" time="0.031"{end}'
                    )
            for file in files.values():
                file.write("</testsuite></testsuites>")

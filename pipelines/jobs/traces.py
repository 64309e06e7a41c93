"""What a job's files and log show of test runners that no hook could enter."""

from __future__ import annotations

import mmap
import os
import re
import tempfile
from pathlib import Path

from pipelines.jobs.script import Ending, FailedCommand
from pipelines.progress import printable
from pipelines.results.model import Gap, JobResult

_REWRITTEN_TEST = re.compile(r".+-pytest-\d.*\.pyc")
_GOOGLETEST_SUMMARY = re.compile(
    r" *\d+ FAILED TESTS?| *YOU HAVE \d+ DISABLED TESTS?"
    r"|\[ +(PASSED|SKIPPED|DISABLED) +\] \d+ tests?\."
)
_TAIL_BYTES = 1000


def has_rewritten_tests(tree: Path, since: float) -> bool:
    """pytest stores each test module that it loads. The hooks have it do so somewhere else."""
    for folder, subfolders, names in os.walk(tree):
        subfolders[:] = [name for name in subfolders if name not in (".git", "site-packages")]
        for name in filter(_REWRITTEN_TEST.fullmatch, names):
            if Path(folder, name).lstat().st_mtime >= since:
                return True
    return False


def is_googletest(command: FailedCommand) -> bool:
    """Whether it is the test program itself, and no script that may have meant to run more."""
    if command.status != 1 or command.cuts_statement or not command.program:
        return False
    if not command.program.is_file() or not command.program.stat().st_size:
        return False
    with command.program.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with content:
        return content[:2] != b"#!" and b"\0" in content[:64] and content.find(b"gtest") >= 0


def troubled_exit(ending: Ending, log: Path) -> Gap | None:
    for command in filter(is_googletest, ending.failed):
        if not _ends_with_googletest_summary(log, command.log_size):
            what = "has a GoogleTest program that failed, and whose summary is not its last output"
            remedy = (
                "See job.log for a sanitizer's report. Leave the program's output in the log, "
                "or run it through ctest, where all of its output is compared."
            )
            return Gap(what, remedy=remedy)
    return None


def _ends_with_googletest_summary(log: Path, size: int) -> bool:
    """A sanitizer speaks after the summary, and exits with the same status as a failed test."""
    with log.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        tail = file.read(min(size, _TAIL_BYTES)).decode(errors="replace")
    lines = [line for line in map(printable, tail.splitlines()) if line.strip()]
    return bool(lines and _GOOGLETEST_SUMMARY.fullmatch(lines[-1]))


def stopped_inside(report: JobResult) -> str | None:
    """A failed test of ctest or lit that is a whole test runner, which did not finish."""
    from pipelines.results.tallies import read_steps

    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.log")
        for test, faults in report.faults.items():
            # lit quotes a command's output behind "# | ".
            text = re.sub(r"(?m)^# \| ?", "", faults[0].output or faults[0].text)
            output.write_text(f"{text}\n", errors="replace")
            sessions = (session for step in read_steps(output) for session in step.sessions)
            if any(session.gated or not session.finished for session in sessions):
                return test
    return None

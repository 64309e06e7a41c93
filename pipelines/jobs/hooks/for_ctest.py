"""Stands in for `ctest` on a job's PATH: it runs every test, and writes a JUnit report."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .runs import Run

_FAILED_TESTS = 8
#: With these ctest runs no tests, or runs them as one part of a larger task.
_OTHER_MODES = (
    *("-N", "--show-only", "--print-labels", "--list-presets", "--build-and-test", "--version"),
    *("-h", "--help", "-S", "--script", "-D", "--dashboard", "-M", "--test-model", "--launch"),
)


def main(own_folder: str, arguments: list[str]) -> int:
    folders = [folder for folder in os.get_exec_path() if folder != own_folder]
    ctest = shutil.which("ctest", path=os.pathsep.join(folders))
    if ctest is None:
        print("ctest: command not found", file=sys.stderr)
        return 127
    runs_tests = not any(argument.startswith(_OTHER_MODES) for argument in arguments)
    run = Run.outermost("ctest") if runs_tests else None
    if run is None:
        os.execv(ctest, [ctest, *arguments])
    command = [ctest, *(argument for argument in arguments if argument != "--stop-on-failure")]
    planned = _count_tests(command)
    if not planned:
        return subprocess.call(command)
    report = _report_named_in(arguments)
    if report is None:
        report = run.report
        command += ["--output-junit", str(report)]
    report.unlink(missing_ok=True)
    run.facts["is_retry"] = "--rerun-failed" in arguments
    run.begin()
    status = subprocess.call(command)
    return run.end_with_report(status, report, planned=planned, failing=_FAILED_TESTS)


def _count_tests(command: list[str]) -> int:
    """ctest's report leaves out the tests that it never came to, so it is asked beforehand."""
    listed = subprocess.run([*command, "--show-only=json-v1"], capture_output=True, text=True)
    start = listed.stdout.find("{\n")
    if listed.returncode or start < 0:
        return 0
    return len(json.JSONDecoder().raw_decode(listed.stdout, start)[0]["tests"])


def _report_named_in(arguments: list[str]) -> Path | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--output-junit")
    parser.add_argument("--test-dir", default=".")
    known, _ = parser.parse_known_args(arguments)
    return Path(known.test_dir, known.output_junit) if known.output_junit else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))

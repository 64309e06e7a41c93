"""XML beside a JUnit report. It is no broken report, but it may hold results in another format."""

from __future__ import annotations

import re
from pathlib import Path

from pipelines.results.xml_text import chunks

#: By the file's first element: how CTest, NUnit, xUnit.net, TRX and TestNG mark a failed test.
_FAILED_TEST = {
    "Site": rb'<Test Status="failed"',
    "test-run": rb'<test-case [^>]*result="Failed"',
    "test-results": rb'<test-case [^>]*result="(?:Failure|Error)"',
    "assemblies": rb'<test [^>]*result="Fail"',
    "TestRun": rb'<UnitTestResult [^>]*outcome="(?:Failed|Error|Timeout|Aborted)"',
    "testng-results": rb'<test-method [^>]*status="FAIL"',
}
_LONGEST_TAG = 1 << 14


def failed_tests_in(path: Path, root: str) -> int:
    """How many failed tests the file shows. `root` is its first element."""
    if root not in _FAILED_TEST:
        return 0
    mark, count, tail = re.compile(_FAILED_TEST[root]), 0, b""
    try:
        for chunk in chunks(path):
            text = tail + chunk
            count += sum(found.end() > len(tail) for found in mark.finditer(text))
            tail = text[-_LONGEST_TAG:]
    except UnicodeError:
        return count + 1  # the damaged part may hide one
    return count

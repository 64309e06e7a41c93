"""The suite's options, its progress lines and matrix.json."""

from __future__ import annotations

import collections
import json
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pipelines.opmatrix.result import Result
from pipelines.progress import note

FORMAT_VERSION = 1
RESULT = pytest.StashKey[Result]()
_PROGRESS_SECONDS = 5


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true")
    parser.addoption("--device", default="cpu")
    parser.addoption("--shard", default="1/1")
    parser.addoption("--stage-timeout", type=int, default=120)
    parser.addoption("--summary", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Summary(config.getoption("summary")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if result := item.stash.get(RESULT, None):
        del item.stash[RESULT]
        # xdist carries a report's attributes to the controller, and JUnit leaves them out.
        report.emitted = result.notes, result.missing_kernels, result.lowerings, result.versions
        if report.failed and result.details:  # into JUnit's text, but not its message
            report.longrepr.addsection("details", "\n".join(result.details))
    return report


class _Summary:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._notes: set[str] = set()
        self._missing_kernels: set[str] = set()
        self._touched: set[str] = set()
        self._versions: dict[str, set[int]] = collections.defaultdict(set)
        self._lowerings: dict[str, set[str]] = collections.defaultdict(set)
        self._done = self._failed = 0
        self._shown = time.monotonic()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes, kernels, lowerings, versions = getattr(report, "emitted", ((), (), {}, {}))
        self._missing_kernels.update(kernels)
        self._notes.update(notes)
        self._touched.update(lowerings)
        for op_type, version in versions.items():
            self._versions[op_type].add(version)
        for lowering, op_types in lowerings.items():
            for op_type in op_types:
                self._lowerings[op_type].add(lowering)
        self._done += report.when == "teardown"
        self._failed += report.failed
        if time.monotonic() - self._shown > _PROGRESS_SECONDS:
            self._shown = time.monotonic()
            total = self._session.testscollected
            note(f"Op matrix: {self._done:,} of {total:,} cases, {self._failed:,} failed")

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """No dots: the progress lines say more."""
        if report.when != "call":
            return None
        return "xfailed" if hasattr(report, "wasxfail") else report.outcome, "", ""

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for sentence in sorted(self._notes):
            terminalreporter.write_line(sentence)

    def pytest_sessionfinish(self) -> None:
        if self._missing_kernels:
            self._notes.add(
                "Runtime lag: onnxruntime has no kernel yet for "
                f"{', '.join(sorted(self._missing_kernels))}. Cases that use them were checked "
                "with the checker, shape inference and the reference evaluator only."
            )
        operators = {
            op_type: {"versions": sorted(versions), "lowerings": sorted(self._lowerings[op_type])}
            for op_type, versions in sorted(self._versions.items())
        }
        summary = {
            "version": FORMAT_VERSION,
            "notes": sorted(self._notes),
            "operators": operators,
            "lowerings": sorted(self._touched),
        }
        self._path.write_text(json.dumps(summary, indent=1))

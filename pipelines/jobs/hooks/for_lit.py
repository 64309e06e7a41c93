"""Makes a job's lit run every test, and write a JUnit report."""

from __future__ import annotations

import functools
import sys
from typing import Any

from .runs import Run

_FAILED_TESTS = 1


def install(module: Any) -> None:
    """`module` is `lit.main`."""
    lit, main = sys.modules["lit"], module.main

    @functools.wraps(main)
    def main_and_record(*args: Any, **kwargs: Any) -> None:
        run = Run.outermost("lit")
        if run is None:
            return main(*args, **kwargs)
        planned = _watch(lit, module, run)
        try:
            main(*args, **kwargs)
            status: Any = 0
        except SystemExit as end:
            status = end.code or 0
        finally:
            run.release()
        if planned:  # else it only listed tests, or found none
            status = run.end_with_report(
                status, run.report, planned=planned[0], failing=_FAILED_TESTS
            )
        return sys.exit(status) if status else None

    module.main = main_and_record


def _watch(lit: Any, module: Any, run: Run) -> list[int]:
    """Returns a list that gets the number of tests in the report, once they start."""
    run_tests, print_results, planned = module.run_tests, module.print_results, []

    def run_all(tests: Any, config: Any, options: Any, *rest: Any) -> Any:
        options.max_failures, options.report_failures_only = None, False
        options.reports = [*options.reports, lit.reports.XunitReport(str(run.report))]
        planned.append(len(tests))
        run.begin()
        return run_tests(tests, config, options, *rest)

    def count(tests: Any, elapsed: float, options: Any) -> Any:
        planned[0] = planned[0] if options.shard else len(tests)
        return print_results(tests, elapsed, options)

    module.run_tests, module.print_results = run_all, count
    return planned

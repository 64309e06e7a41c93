"""How soon the HTML report answers a key, in Chromium: `python -m benchmarks.page`."""

from __future__ import annotations

import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from tests.support.browser import CHROMIUM, Page, browser
from tests.support.results import PASS, fail, write_job

FAILURES = 5_000
TRACEBACK = "tools/convert.py:31: in convert\n    return onnx.checker.check_model(model)\n" * 20


def _write_page(folder: Path, reason: Callable[[], str]) -> Path:
    tests = [f"test_model[{number}]" for number in range(FAILURES)]
    write_job(folder / "base/unit", dict.fromkeys(tests, PASS))
    write_job(folder / "head/unit", {test: fail(reason(), TRACEBACK) for test in tests})
    command = [BOT, "triage", "--head", "head", "--base", "base", "--html", "report.html"]
    show("  writing it", measure(command, cwd=folder, statuses=[1]).cpu_seconds, "CPU s")
    return folder / "report.html"


def _cost(page: Page, action: Callable[[], object]) -> tuple[float, float]:
    """Seconds from a real input event until the page is painted, and the page's own CPU seconds."""

    def busy() -> float:
        metrics = page.call("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    cpu, start = busy(), time.perf_counter()
    action()
    return time.perf_counter() - start, busy() - cpu


def _show(name: str, cost: tuple[float, float]) -> None:
    show(f"  {name}", cost[0], "s", at_most=0.2, beside=f"{cost[1]:.3f} CPU s in the page")


def _time(name: str, reason: Callable[[], str]) -> None:
    print(f"HTML report, {FAILURES:,} failures {name}")
    with tempfile.TemporaryDirectory() as folder, browser() as page:
        page.open(_write_page(Path(folder), reason))
        page.call("Performance.enable")
        page.click("#search")
        _show("first Tab", _cost(page, partial(page.press, "Tab")))
        page.click("#search")
        first, *later = [_cost(page, partial(page.press, key)) for key in "e check_model 49"]
        _show("first key in the search box", first)
        _show("slowest later key", max(later))


def main() -> None:
    if not CHROMIUM:
        sys.exit("This benchmark needs chromium on PATH.")
    rng = random.Random(0)
    _time("of one cause", lambda: "Fail: Unsupported model IR version: 12")
    _time("of as many causes", lambda: f"KeyError: '{''.join(rng.choices('abcdefgh', k=12))}'")


if __name__ == "__main__":
    main()

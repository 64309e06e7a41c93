"""How soon the HTML report answers a key, in Chromium: `python -m benchmarks.page`."""

from __future__ import annotations

import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from tests.support.browser import CHROMIUM, browser
from tests.support.results import PASS, fail, write_job

FAILURES = 5_000
TRACEBACK = "tools/convert.py:31: in convert\n    return onnx.checker.check_model(model)\n" * 20


def _write_page(folder: Path, reason: Callable[[], str]) -> Path:
    tests = [f"test_model[{number}]" for number in range(FAILURES)]
    write_job(folder / "base/unit", dict.fromkeys(tests, PASS))
    write_job(folder / "head/unit", {test: fail(reason(), TRACEBACK) for test in tests})
    command = [BOT, "triage", "--head", "head", "--base", "base", "--html", "report.html"]
    show("  writing it", measure(command, cwd=folder).cpu_seconds, "CPU s")
    return folder / "report.html"


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _time(name: str, reason: Callable[[], str]) -> None:
    """Each time runs from the real input event until the page has been painted again."""
    print(f"HTML report, {FAILURES:,} failures {name}")
    with tempfile.TemporaryDirectory() as folder, browser() as page:
        path = _write_page(Path(folder), reason)
        show("  opening it", _seconds(lambda: page.open(path)), "s")
        page.click("#search")
        show("  first Tab", _seconds(lambda: page.press("Tab")), "s", at_most=0.2)
        page.open(path)
        page.click("#search")
        keys = [_seconds(lambda key=key: page.press(key)) for key in "e check_model 49"]
        show("  first key in the search box", keys[0], "s", at_most=0.2)
        show("  slowest later key", max(keys[1:]), "s", at_most=0.2)


def main() -> None:
    if not CHROMIUM:
        sys.exit("This benchmark needs chromium on PATH.")
    rng = random.Random(0)
    _time("of one cause", lambda: "Fail: Unsupported model IR version: 12")
    _time("of as many causes", lambda: f"KeyError: '{''.join(rng.choices('abcdefgh', k=12))}'")


if __name__ == "__main__":
    main()

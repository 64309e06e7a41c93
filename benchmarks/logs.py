"""Speed and memory of `bot explain` on generated logs, and its accuracy on labelled ones.

    python -m benchmarks.logs [--megabytes 2000]
    python -m benchmarks.logs --labelled FOLDER

Each subfolder of FOLDER holds `<case>.log.gz` files and a `labels.json`, which gives for each case
the `lines` that are a right first cause and, where known, `n_failed` and some or all of the
`failed_tests`.
"""

from __future__ import annotations

import argparse
import gzip
import json
import random
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from pipelines.results.logs import explain_log

STAMP = "2027-01-02T03:04:05.1234567Z "
FAILURE = "FAILED tests/test_ops.py::test_needle - assert 1 == 2"
WORDS = ["add", "conv", "errors", "failure", "invalid", "cuda", "float32", "timeout", "grad", "sum"]
#: Reads the file and runs one RE2 search over it: the least that a scan can cost.
FLOOR = """
import re2, sys
with open(sys.argv[1], "rb") as file:
    while block := file.read(1 << 20):
        re2.search(b"FAILED|Traceback|[Ss]egfault", block)
"""


def _test_line(rng: random.Random) -> str:
    name = f"tests/test_{rng.choice(WORDS)}.py::test_{'_'.join(rng.sample(WORDS, 3))}"
    return f"{name} \x1b[32mPASSED\x1b[0m\x1b[32m [ {rng.randrange(99)}%]\x1b[0m"


def _build_line(rng: random.Random) -> str:
    source = f"src/{rng.choice(WORDS)}/{rng.choice(WORDS)}.cc"
    return rng.choice(
        [
            f"[{rng.randrange(9999)}/9999] Building CXX object CMakeFiles/core.dir/{source}.o",
            f"/usr/bin/c++ -O2 -Wall -Werror=return-type -Wno-error=shadow -c {source}",
            f"{source}:{rng.randrange(999)}:7: warning: unused variable 'x' [-Wunused-variable]",
        ]
    )


def _noisy_line(rng: random.Random) -> str:
    """One line in fifty is an error that a passing test printed."""
    noise = ["ERROR:root:retrying", "ValueError: bad shape", "solver: error: no convergence"]
    return rng.choice(noise) if rng.random() < 0.02 else _test_line(rng)


def _failing_line(rng: random.Random) -> str:
    """One test in five hundred fails, with a traceback of twenty frames."""
    if rng.random() > 0.002:
        return _test_line(rng)
    frames = ['  File "pkg/ops.py", line 3, in run', "    return kernel(*inputs)"] * 20
    heading = ["=" * 70, f"ERROR: test_{rng.randrange(10**6)} (tests.Ops)", "-" * 70]
    report = [*heading, "Traceback (most recent call last):", *frames, "ValueError: bad shape"]
    return f"\n{STAMP}".join(report)


def _write(path: Path, megabytes: int, line: Callable[[random.Random], str] | None) -> None:
    """With no `line`, it is one line. The failure is in the middle, so all must be read."""
    rng = random.Random(0)
    lines = "".join(f"{STAMP}{line(rng)}\n" for _ in range(20_000)) if line else "x" * 2_000_000
    piece = lines.encode()
    half = [piece] * round(megabytes * 5e5 / len(piece))
    with path.open("wb") as file:
        failure = f"\n{STAMP}{FAILURE}\n".encode()
        file.writelines([*half, failure, *half] if line else [*half, *half, failure])
        file.write(f"{STAMP}##[error]Process completed with exit code 1.\n".encode())


def _time(name: str, log: Path, size: int, at_least: float | None = 200) -> None:
    cost = measure([BOT, "explain", "--json", log], cwd=log.parent)
    texts = [cause["text"] for cause in json.loads(cost.stdout)["causes"]]
    if next((text for text in texts if not text.startswith("ERROR: test_")), None) != FAILURE:
        sys.exit(f"{name}: the failure was not found")
    beside = ""
    if at_least:
        floor = measure([sys.executable, "-c", FLOOR, log])
        beside = f"one bare RE2 pass: {size / 1e6 / floor.cpu_seconds:.0f}"
    name = f"{name}, {size / 1e6:,.0f} MB"
    show(name, size / 1e6 / cost.cpu_seconds, "MB/s", at_least=at_least, beside=beside)
    show("  peak memory", cost.peak_mib, "MiB", at_most=150)


def speed(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, packed = Path(folder, "job.log"), Path(folder, "job.log.gz")
        log.write_text(FAILURE)
        show("explain: one line", measure([BOT, "explain", log]).cpu_seconds, "CPU s")
        for name, size, line in [
            ("verbose pytest", megabytes, _test_line),
            ("a single line", 100, None),
            ("C++ build", min(megabytes, 400), _build_line),
            ("many tracebacks", min(megabytes, 400), _failing_line),
            ("noisy tests", min(megabytes, 400), _noisy_line),
        ]:
            _write(log, size, line)
            _time(f"explain: {name}", log, log.stat().st_size)
        with log.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as file:
            shutil.copyfileobj(plain, file)
        _time("explain: the same, gzipped", packed, log.stat().st_size, at_least=None)


def _words(test: str) -> set[str]:
    """What stays the same in `a/b.py::C::t[1]`, `a.b::C::t[1]` and `t[1] (a.b.C)`."""
    return set(re.findall(r"\w+", test)) - {"py"}


def _names_all(found: list[str], expected: list[str]) -> bool:
    """One for one. Either side may leave out a test's module, as a log's headings do."""
    left = [_words(test) for test in found]
    for words in map(_words, expected):
        match = next((one for one in left if one <= words or words <= one), None)
        if match is None:
            return False
        left.remove(match)
    return True


def accuracy(folder: Path) -> None:
    for labels in sorted(folder.glob("*/labels.json")):
        cases = json.loads(labels.read_bytes())
        right, named = 0, []
        for name, label in cases.items():
            causes = explain_log(labels.with_name(f"{name}.log.gz"))
            right += causes[0].line in label["lines"] if causes else not label["lines"]
            if "failed_tests" in label:
                found = [cause.test for cause in causes if cause.test]
                as_many = len(found) == label["n_failed"]
                named.append(as_many and _names_all(found, label["failed_tests"]))
        beside = f"{right} of {len(cases)}"
        if named:
            beside += f"; names and number of failed tests right in {sum(named)} of {len(named)}"
        show(
            f"first cause right: {labels.parent.name}", 100 * right / len(cases), "%", beside=beside
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=2000, help="size of the largest log")
    parser.add_argument("--labelled", type=Path, metavar="FOLDER", help="measure accuracy instead")
    arguments = parser.parse_args()
    if arguments.labelled:
        accuracy(arguments.labelled)
    else:
        speed(arguments.megabytes)

"""Time the op matrix, and check that bumping ONNX under it is quiet.

python -m benchmarks.matrix                        # the quick tier
python -m benchmarks.matrix --full
python -m benchmarks.matrix --onnx 1.18.0 1.24.0   # each release, judged against the one before
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Cost, measure, show
from bot.ci.folders import triage_folders
from pipelines.environments.host import describe
from pipelines.environments.wheels import install_release


def run(out: Path, *options: str, env: dict[str, str] | None = None) -> Cost:
    command = [sys.executable, "-m", "pipelines.opmatrix", *options, f"--out={out}"]
    return measure(command, env=env, statuses=(0, 1))


def time_tier(out: Path, full: bool) -> None:
    cost = run(out, *(["--full"] if full else []), env={"BOT_CACHE_DIR": str(out.parent / "empty")})
    tests = triage_folders(out).head.tests
    tier, limit = ("full", 600) if full else ("quick", 60)
    beside = f"{tests.passed:,} passed, {tests.skipped:,} expected failures"
    show(f"{tier} tier", tests.total, "cases", at_least=20_000 if full else None, beside=beside)
    show(f"{tier} tier, failures", tests.failed + tests.errors, "cases", at_most=0)
    show(f"{tier} tier, wall time", cost.wall_seconds, "s", at_most=limit)
    show(f"{tier} tier, CPU time", cost.cpu_seconds, "CPU s", at_most=2 * limit)
    show(f"{tier} tier, CPU time a case", 1000 * cost.cpu_seconds / tests.total, "ms")


def time_pair(scratch: Path) -> None:
    """A bump runs the quick tier twice. The first run starts with an empty cache."""
    env = {"BOT_CACHE_DIR": str(scratch / "cache")}
    costs = [run(scratch / name, "--workers=1", env=env).cpu_seconds for name in ("old", "new")]
    beside = " + ".join(f"{seconds:.1f}" for seconds in costs)
    show("a bump's two quick runs, one worker", sum(costs), "CPU s", at_most=47, beside=beside)


def bump_through(scratch: Path, releases: list[str], full: bool) -> None:
    before = None
    for release in releases:
        site = install_release(f"onnx=={release}", describe(sys.executable))
        run(scratch / release, *(["--full"] if full else []), env={"PYTHONPATH": str(site)})
        report = triage_folders(scratch / release, before, bump=True)
        noise = len(report.failures) + len(report.removed) + len(report.newly_skipped)
        beside = f"{report.verdict}, {report.head.tests.passed:,} passed"
        show(
            f"onnx {release}: failed, vanished or now skipped",
            noise,
            "cases",
            at_most=0,
            beside=beside,
        )
        before = scratch / release


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--onnx", nargs="+", metavar="VERSION", help="oldest first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.onnx:
            bump_through(Path(scratch), options.onnx, options.full)
        else:
            time_tier(Path(scratch, "tier"), options.full)
            time_pair(Path(scratch))


if __name__ == "__main__":
    main()

"""`bot bump-onnx` with a cold cache, against the GitHub stand-in, and what a job costs to start.

python -m benchmarks.bump PATH_TO_A_FULL_CLONE_OF_ONNX
"""

from __future__ import annotations

import compileall
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.changes import REFERENCE, make_project
from benchmarks.measure import BOT, Cost, measure, show
from bot.git.checkout import BOT_IDENTITY
from tests.support.github import StandIn
from tests.support.repos import Repo

_REPEATS = 3


def _cheapest(costs: list[Cost]) -> Cost:
    return min(costs, key=lambda cost: cost.cpu_seconds)


def _bump(url: str, pin: str, *options: str, files: int = 0) -> Cost:
    with tempfile.TemporaryDirectory() as folder, StandIn(Path(folder, "github")) as github:
        if files:
            repo = Repo(make_project(Path(folder, "project"), files))
            repo.git("read-tree", "HEAD")
        else:
            repo = Repo.create(Path(folder, "project"), {"README.md": "A project\n"})
        repo.pin_submodule("third_party/onnx", url, pin)
        github.publish(repo)
        env = {**github.env, "BOT_CACHE_DIR": f"{folder}/cache"}
        return measure([BOT, "bump-onnx", "--json", "--no-test", *options], cwd=repo.path, env=env)


def bumps(clone: Path) -> None:
    peer = [sys.executable, "-c", "import click, git, github"]
    unit = _cheapest([measure(peer) for _ in range(_REPEATS)]).cpu_seconds
    show("one unit: import click, git and github", unit, "CPU s")
    url, (old, new), upstream = clone.as_uri(), REFERENCE, Repo(clone)
    root = upstream.git("rev-list", "--max-parents=0", "HEAD").split()[-1]
    tip = upstream.git("rev-parse", "HEAD")
    cases = [
        (
            "reference range, pull request opened",
            old,
            ("--to", new),
            0,
            2.4,
            "Renovate: 6.94 s, 413 MiB",
        ),
        ("reference range, --local", old, ("--to", new, "--local"), 0, 2, ""),
        ("up to date", tip, (), 0, 0.7, "Renovate: 4.68 s"),
        ("all of history, pull request opened", root, (), 0, None, ""),
        ("up to date, 100,000 files", tip, (), 100_000, None, ""),
        (
            "newest, pull request opened, 100,000 files",
            upstream.git("rev-parse", "HEAD~22"),
            (),
            100_000,
            None,
            "",
        ),
    ]
    for name, pin, options, files, target, beside in cases:
        repeats = _REPEATS if target else 1
        cost = _cheapest([_bump(url, pin, *options, files=files) for _ in range(repeats)])
        answer = json.loads(cost.stdout)
        commits = len(answer["changes"].get("commits", ()))
        facts = f"{cost.cpu_seconds:.2f} s, {cost.peak_mib:.0f} MiB, {commits} commits"
        show(name, cost.cpu_seconds / unit, "units", at_most=target, beside=f"{facts}. {beside}")


def job_overhead() -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = {
            "requirements.txt": "onnx==1.18.0\n",
            "test_it.py": "import onnx\ndef test_it(): assert onnx.IR_VERSION\n",
            ".github/bot.toml": '[job.unit]\nrun = "python -m pytest"\n',
        }
        repo = Repo.create(Path(folder, "project"), files)
        env = {"BOT_CACHE_DIR": f"{folder}/cache", "PATH": f"{BOT.parent}:{os.environ['PATH']}"}
        floor = measure([sys.executable, "-m", "pytest"], cwd=repo.path).cpu_seconds
        for cache in ("cold", "warm"):
            cost = measure([BOT, "test"], cwd=repo.path, env=env).cpu_seconds
            show(f"bot test, one test, {cache} cache", cost, "CPU s", beside=f"pytest: {floor:.2f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.environ.update(BOT_IDENTITY)
    for package in ("bot", "pipelines"):  # as an installed copy is, and the unit's packages are
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    shown = _cheapest([measure([BOT, "--help"]) for _ in range(_REPEATS)])
    show("bot --help", shown.wall_seconds, "s", at_most=0.2)
    bumps(Path(sys.argv[1]).resolve())
    job_overhead()

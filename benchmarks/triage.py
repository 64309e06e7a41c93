"""`bot triage` on large results, and on a pull request with 100 jobs."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.junit_data import write_sides
from benchmarks.measure import BOT, Cost, measure, show
from tests.support.ci import Project, checkout_log, pytest_log
from tests.support.github import StandIn
from tests.support.github.state import Job
from tests.support.results import PASS, fail, junit

#: The least that a reader in Python can do: hear of each element, and do nothing.
_BARE_EXPAT = """
import pathlib, sys
from xml.parsers import expat
for path in pathlib.Path(sys.argv[1]).glob("*/*.xml"):
    parser = expat.ParserCreate()
    if sys.argv[2:]:
        parser.StartElementHandler = lambda tag, attributes: None
    with path.open("rb") as file:
        parser.ParseFile(file)
"""
_IDENTITY = ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL")


def _best(*command: str | Path, times: int = 3) -> Cost:
    return min((measure(command) for _ in range(times)), key=lambda cost: cost.cpu_seconds)


def _triage(folder: Path, times: int = 3) -> Cost:
    sides = ("--head", folder / "head", "--base", folder / "base")
    return _best(BOT, "triage", "--json", *sides, times=times)


def folders(scratch: Path) -> None:
    write_sides(scratch / "usual")
    bare = _best(sys.executable, "-c", _BARE_EXPAT, scratch / "usual", "with a handler")
    silent = _best(sys.executable, "-c", _BARE_EXPAT, scratch / "usual")
    usual = _triage(scratch / "usual")
    report = json.loads(usual.stdout)
    assert (report["head"]["runs"]["total"], len(report["added"]), report["removed"]) == (
        156_149,
        6,
        [],
    )
    beside = f"{usual.cpu_seconds:.2f} s; expat with an empty handler {bare.cpu_seconds:.2f} s"
    ratio = usual.cpu_seconds / bare.cpu_seconds
    show("156,149 runs a side: CPU", ratio, "x expat", at_most=2, beside=beside)
    ratio, beside = usual.cpu_seconds / silent.cpu_seconds, f"{silent.cpu_seconds:.2f} s"
    show("156,149 runs a side: CPU, expat with no handler at all", ratio, "x expat", beside=beside)
    show("156,149 runs a side: memory", usual.peak_mib, "MiB", at_most=70)

    write_sides(scratch / "red", failures=10_000)
    red = _triage(scratch / "red", times=1)
    show(
        "the same with 10,000 old failures: CPU",
        red.cpu_seconds,
        "s",
        beside=f"{red.peak_mib:.0f} MiB",
    )

    write_sides(scratch / "large", scale=10)
    large = _triage(scratch / "large", times=1)
    ratio, beside = large.cpu_seconds / usual.cpu_seconds, f"{large.peak_mib:.0f} MiB"
    show("ten times the runs: CPU", ratio, "x", at_most=11, beside=beside)
    shutil.rmtree(scratch / "large")


def _add_run(github: StandIn, on: object, red: int, preamble: str, with_artifacts: bool) -> None:
    jobs, artifacts = [], {}
    for number in range(100):
        name, failed = f"test (env{number})", number < red
        log = preamble + pytest_log({"test_0": "ValueError: bad axis"}) if failed else preamble
        jobs.append(Job(name, "failure" if failed else "success", log))
        cases = {f"test_{n}": PASS for n in range(200)}
        cases["test_0"] = fail("ValueError: bad axis") if failed else PASS
        artifacts[f"junit-env{number}"] = {"junit.xml": junit(cases)}
    github.add_run(on, jobs, artifacts=artifacts if with_artifacts else None)


def pull_request(scratch: Path, with_artifacts: bool) -> None:
    """Five jobs fail; three of them have been red on main for some commits, and main has moved."""
    with StandIn(scratch / "github") as github:
        project = Project(github, scratch / "widgets")
        for red in (0, 0, 3, 3, 3):
            _add_run(github, base := project.advance(), red, "", with_artifacts)
        pull = project.propose()
        _add_run(github, pull, 5, checkout_log(pull.head_sha, base), with_artifacts)
        _add_run(github, project.advance(), 3, "", with_artifacts)
        github.latency, env = 0.05, {**github.env, "BOT_CACHE_DIR": str(scratch / "cache")}
        for cache in ("cold", "warm"):
            github.requests.clear()
            cost = measure(
                [BOT, "triage", "--json", "--pr", "1"], cwd=scratch, env=env, statuses=[1]
            )
            found = [(f["category"], len(f["jobs"])) for f in json.loads(cost.stdout)["failures"]]
            assert found == [("new", 2), ("broken-at-base", 3)], found
            name = f"100 jobs, {'an artifact each' if with_artifacts else 'logs only'}, {cache}"
            show(
                f"{name}: time",
                cost.wall_seconds,
                "s",
                at_most=10,
                beside=f"{cost.cpu_seconds:.1f} s CPU",
            )
            artifacts, downloads = (
                len(github.requested("/zip$")),
                len(github.requested("/_downloads/")),
            )
            beside = f"{artifacts} of them for artifacts; {downloads} redirects to storage followed"
            calls = len(github.requests) - downloads
            show(f"{name}: API requests", calls, "", at_most=60 + artifacts, beside=beside)


def main() -> None:
    for name in _IDENTITY:
        os.environ.setdefault(f"GIT_{name}", "benchmark@example.com")
    for with_artifacts in (False, True):
        with tempfile.TemporaryDirectory() as scratch:
            pull_request(Path(scratch), with_artifacts)
    with tempfile.TemporaryDirectory() as scratch:
        folders(Path(scratch))


if __name__ == "__main__":
    main()

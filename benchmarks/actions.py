"""`bot init`, `bot event` and `bot land`, on ordinary input and on much more."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.changes import make_project
from benchmarks.measure import BOT, measure, show
from bot.git.checkout import BOT_IDENTITY
from tests.support import events
from tests.support.ci import Project
from tests.support.github import StandIn


def setting_up(files: int, floor: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = make_project(Path(scratch, "project"), files)
        cost = measure([BOT, "init"], cwd=project, env={"GITHUB_TOKEN": "", "GH_TOKEN": ""})
        beside = f"{cost.cpu_seconds / floor:.1f}x the imports"
        show(f"bot init, {files:,} files", cost.cpu_seconds, "CPU s", beside=beside)


def merging(comments: int, floor: float) -> None:
    with tempfile.TemporaryDirectory() as scratch, StandIn(Path(scratch, "github")) as github:
        project = Project(github, Path(scratch, "project"))
        pull = project.propose()
        for tested in (project.start, pull):
            project.run(tested, {})
        for number in range(comments):
            github.comment(pull.number, f"Remark {number}. " * 30)
        event = Path(scratch, "event.json")
        event.write_text(json.dumps(events.commented(github, pull, "/bot triage")))
        env = {
            **github.env,
            "BOT_CACHE_DIR": f"{scratch}/cache",
            "GITHUB_EVENT_NAME": "issue_comment",
            "GITHUB_EVENT_PATH": str(event),
        }
        for command in (["event"], ["land", str(pull.number)]):
            github.requests.clear()
            cost = measure([BOT, *command], cwd=project.repo.path, env=env)
            beside = f"{cost.cpu_seconds / floor:.1f}x the imports, {len(github.requests)} requests"
            name = f"bot {command[0]}, {comments:,} comments"
            show(name, cost.cpu_seconds, "CPU s", beside=beside)


if __name__ == "__main__":
    os.environ.update(BOT_IDENTITY)
    imports = measure([sys.executable, "-c", "import click, git, github"]).cpu_seconds
    for size in (100, 100_000):
        setting_up(size, imports)
    for size in (10, 1000):
        merging(size, imports)

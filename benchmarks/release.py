"""`bot release` and `bot promote` on an ordinary history and on ten times that."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from tests.support.github import StandIn
from tests.support.repos import Repo

_SUBJECTS = ("feat: add {}", "fix: mend {}", "docs: explain {}", 'Revert "fix: mend {}"', "Tidy {}")


def _history(path: Path, count: int) -> Repo:
    repo = Repo.create(path)
    stream = []
    for number in range(count + 1):
        message = f"{_SUBJECTS[number % 5].format(number // 5)} (#{number + 1})"
        stream.append(
            f"commit refs/heads/main\ncommitter Test <test@example.com> {1_700_000_000 + number} "
            f"+0000\ndata {len(message)}\n{message}\nM 644 inline file{number % 50}\ndata <<END\n"
            f"{number}\nEND\n"
        )
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=path, input="".join(stream).encode(), check=True
    )
    repo.git("tag", "v1.0.0", f"main~{count}")
    return repo


def main() -> None:
    floor = measure([sys.executable, "-c", "import click, git, github"]).cpu_seconds
    show("import click, git, github", floor, "CPU s")
    for commits, red in ((400, 9), (4000, 90)):
        with tempfile.TemporaryDirectory() as scratch, StandIn(Path(scratch, "github")) as github:
            repo = github.publish(_history(Path(scratch, "project"), commits))
            newest = repo.git("rev-list", "--reverse", f"-{red + 5}", "main").split()
            for index, commit in enumerate(newest):
                jobs = {f"test ({shard}, 20)": "success" for shard in range(1, 20)}
                github.add_run(commit, jobs | {"lint": "success" if index < 5 else "failure"})
            for command, size in (
                ("release", f"{commits:,} commits"),
                ("promote", f"{red} red commits"),
            ):
                github.requests.clear()
                cost = measure([BOT, command], cwd=repo.path, env=github.env)
                beside = (
                    f"{cost.cpu_seconds / floor:.1f}x the imports, {len(github.requests)} requests"
                )
                show(f"bot {command}, {size}", cost.cpu_seconds, "CPU s", beside=beside)


if __name__ == "__main__":
    main()

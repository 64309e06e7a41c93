"""Checks that jobs collect tests, in the sandbox where `bot test` would run them."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bot.config import Dependency, Job
from bot.git.checkout import Tree
from bot.text import one_line, plural
from bot.upstream import Upstream
from pipelines.jobs import runner

_MINUTES = 5
_COLLECTED = re.compile(r"(\d+)(?:/\d+)? tests? collected")
_ERRORS = re.compile(r"(\d+) errors?\b.* in [\d.]+s")
_NO_MODULE = re.compile(r"No module named '?(\w+)")


class Collection(NamedTuple):
    is_clean: bool
    sentence: str


def check_collection(tree: Tree, jobs: Sequence[Job]) -> list[Collection]:
    """Uses the packages that are installed here. The jobs share one setup, which runs once."""
    if not jobs:
        return []
    lines = [
        f'({job.run} --collect-only -q) > "$BOT_RESULTS/{index}.txt" 2>&1 || true'
        for index, job in enumerate(jobs)
    ]
    together = runner.Job("collection", "\n".join(lines), jobs[0].setup, timeout_minutes=_MINUTES)
    upstream = Upstream(Dependency("onnx"), None)
    subject = runner.Subject(tree.git.path, tree.commit, "onnx", "onnx", None, upstream)
    with tempfile.TemporaryDirectory() as folder:
        record = runner.run_job(together, subject, Path(folder))
        logs = [Path(folder, f"{index}.txt") for index in range(len(jobs))]
        if not logs[0].exists():
            why = one_line(record.problem or "they did not start")
            return [Collection(False, f"The jobs could not be tried here: {why}")]
        return [_read(job.name, log) for job, log in zip(jobs, logs, strict=True)]


def _read(name: str, log: Path) -> Collection:
    text = log.read_text(errors="replace") if log.exists() else ""
    collected, errors = _COLLECTED.findall(text), _ERRORS.findall(text)
    tests = plural(int(collected[-1]) if collected else 0, "test")
    if collected and int(collected[-1]) and not errors:
        return Collection(True, f"The job {name} collects {tests}.")
    if missing := sorted(set(_NO_MODULE.findall(text))):
        return Collection(
            False,
            f"The job {name} collects {tests} here, where {', '.join(missing[:8])} cannot be "
            f"imported. Install the requirements, then try `bot test --job {name}`.",
        )
    causes = re.findall(r"(?m)^(?:E  |ERROR:?|.*: error:) *(\S.*)", text)
    cause = one_line([*causes, *text.strip().splitlines()[-1:], "it ran out of time"][0])[:200]
    return Collection(False, f"The job {name} collects {tests}, and pytest says: {cause}")

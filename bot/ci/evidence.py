"""Whether a commit on main is green: its required jobs all ran, and all passed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from bot.ci.workflows import FOLDER, HELPER_JOB, TEST
from bot.config import CONFIG_PATH, Config
from bot.github import GitHub, Job, Run
from pipelines.git import Git

#: How many commits before the oldest candidate show which workflows and jobs to expect.
_LOOK_BACK = 20
_EARLIER_RUNS = 3
_QUIET = ("success", "skipped")
_OUTCOMES = {
    "failure": "failed",
    "error": "failed",
    "timed_out": "timed out",
    "cancelled": "was cancelled",
    "skipped": "was skipped",
    "action_required": "is waiting for approval",
    "startup_failure": "could not start",
}


@dataclass(frozen=True)
class Obstacle:
    text: str
    #: Waiting may clear it.
    pending: bool = False
    #: A job or workflow did not run, which a setting can allow.
    absent: bool = False


_NO_RUNS = Obstacle("no workflow has run on it")


def describe(obstacles: Sequence[Obstacle]) -> str:
    more = f"; and {len(obstacles) - 3} more" if obstacles[3:] else ""
    return "; ".join(obstacle.text for obstacle in obstacles[:3]) + more


def advice(obstacles: Sequence[Obstacle]) -> str:
    if any(obstacle.absent for obstacle in obstacles):
        return f"\nIf a job need not run, list it as `optional` under [promote] in {CONFIG_PATH}."
    if set(obstacles) == {_NO_RUNS}:
        return "\nIt takes a workflow that runs on `push`. A merge by GITHUB_TOKEN starts none."
    return ""


class Evidence:
    def __init__(
        self, github: GitHub, git: Git, config: Config, commits: Sequence[str], trusted: str | None
    ) -> None:
        """`commits` may be asked about: main's first parents from its tip, newest first.
        `trusted` was green before, so what ran on it is expected of the others."""
        self._github, self._git, self._trusted = github, git, trusted
        self._required = config.promote.required
        self._optional = [*config.promote.optional, *config.optional_jobs]
        # GitHub lists no more runs than this.
        older = git.run("rev-list", "--first-parent", "-1000", commits[-1]).split()[1:]
        depth = max(_LOOK_BACK, older.index(trusted) + 1 if trusted in older else 0)
        self._age = {commit: age for age, commit in enumerate([*commits, *older[:depth]])}
        self._jobs_by_run: dict[int, list[Job]] = {}

    def obstacles(self, commit: str) -> list[Obstacle]:
        """Empty only if the commit is green."""
        runs = {path: by[commit] for path, by in self._workflows.items() if commit in by}
        if not runs:
            return [_NO_RUNS]
        # The second part costs more requests, so a red commit is spared it.
        found = [obstacle for run in runs.values() for obstacle in self._in_run(run)]
        return found or [*self._missing(commit, runs), *self._in_statuses(commit, runs)]

    @cached_property
    def _workflows(self) -> dict[str, dict[str, Run]]:
        """By workflow file and commit, the run that counts."""
        workflows: dict[str, dict[str, Run]] = {}
        for run in self._runs("push"):
            workflows.setdefault(run.path or run.name, {}).setdefault(run.head_sha, run)
        # A merge by GITHUB_TOKEN starts no run, so one started by hand stands in for it.
        for run in self._runs("workflow_dispatch"):
            tests = (run.path or run.name) in (*workflows, f"{FOLDER}/{TEST}")
            if tests or _matches(self._required, _names(run)):
                workflows.setdefault(run.path or run.name, {}).setdefault(run.head_sha, run)
        return workflows

    def _runs(self, event: str) -> Iterator[Run]:
        branch, strangers = self._github.default_branch, 0
        own = os.environ.get("GITHUB_WORKFLOW_REF", "").partition("@")[0]
        for run in self._github.actions.runs(branch=branch, event=event):
            strangers = 0 if run.head_sha in self._age else strangers + 1
            if strangers >= 50:  # past the commits in question
                return
            is_own = run.path and own.endswith(f"/{run.path}")  # it cannot wait for itself
            if not (strangers or is_own) and run.event == event and run.head_branch in (branch, ""):
                yield run

    def _jobs(self, run: Run) -> list[Job]:
        """Each job as of its last attempt."""
        if run.id not in self._jobs_by_run:
            jobs = [job for job in self._github.actions.jobs(run) if job.name != HELPER_JOB]
            last = {job.name: job.attempt for job in jobs}
            self._jobs_by_run[run.id] = [job for job in jobs if job.attempt == last[job.name]]
        return self._jobs_by_run[run.id]

    def _counts(self, names: Sequence[str]) -> bool:
        if self._required and not _matches(self._required, names):
            return False
        return not _matches(self._optional, names)

    def _in_run(self, run: Run) -> Iterator[Obstacle]:
        if _matches(self._optional, _names(run)):
            return
        jobs = self._jobs(run)
        counted = [job for job in jobs if self._counts(_names(run, job))]
        if not counted and not self._counts(_names(run)):
            return
        red = [job for job in jobs if job.conclusion not in (*_QUIET, None)]
        for job in counted:
            if job.conclusion not in _QUIET:
                yield _outcome(_label(run, job), job.conclusion)
        # Jobs that wait for others are not listed yet, so an unfinished run proves nothing.
        if run.conclusion is None and all(job.conclusion for job in counted):
            yield _outcome(run.name, None)
        elif run.conclusion and not red and (run.conclusion not in _QUIET or not jobs):
            yield _outcome(run.name, "skipped" if run.conclusion in _QUIET else run.conclusion)

    def _missing(self, commit: str, runs: dict[str, Run]) -> Iterator[Obstacle]:
        for path, by_commit in self._workflows.items():
            other = next(iter(by_commit.values()))
            if _matches(self._optional, _names(other)):
                continue
            earlier = self._earlier_runs(commit, by_commit)
            if path in runs:
                yield from self._missing_jobs(runs[path], earlier)
            elif self._should_run(path, commit, other.head_sha):
                named = (_names(r, job) for r in earlier or [other] for job in self._jobs(r))
                if self._counts(_names(other)) or any(map(self._counts, named)):
                    yield Obstacle(f"{other.name} did not run", absent=True)

    def _earlier_runs(self, commit: str, by_commit: dict[str, Run]) -> list[Run]:
        older = [run for sha, run in by_commit.items() if self._age[sha] > self._age[commit]]
        finished = [run for run in older if run.conclusion in ("success", "failure", "skipped")]
        finished.sort(key=lambda run: self._age[run.head_sha])
        trusted = [run for run in finished[_EARLIER_RUNS:] if run.head_sha == self._trusted]
        return finished[:_EARLIER_RUNS] + trusted

    def _missing_jobs(self, run: Run, earlier: Sequence[Run]) -> Iterator[Obstacle]:
        before = [(old, job) for old in earlier for job in self._jobs(old)]
        ran = {job.name for _, job in before if job.conclusion != "skipped"}
        # One that main always skips is meant for pull requests, unless it is required by name.
        idle = {job.name for old, job in before if old.conclusion != "failure"} - ran
        for job in self._jobs(run):
            excused = job.name in idle and not _matches(
                self._required, [job.name, _label(run, job)]
            )
            if job.conclusion == "skipped" and self._counts(_names(run, job)) and not excused:
                yield Obstacle(f"{_label(run, job)} was skipped", absent=True)
        accounted_for = {job.name for job in self._jobs(run)}
        for old, job in before:
            lacking = job.name not in accounted_for and job.conclusion != "skipped"
            if lacking and self._counts(_names(old, job)) and self._same_ci(old, run):
                accounted_for.add(job.name)
                yield Obstacle(f"{_label(run, job)} did not run", absent=True)

    def _same_ci(self, one: Run, other: Run) -> bool:
        """Jobs may come and go with a change to the workflows or to the bot's settings."""
        paths = (".github/workflows", CONFIG_PATH)
        return not self._git.run("diff-tree", "-r", one.head_sha, other.head_sha, "--", *paths)

    def _should_run(self, path: str, commit: str, ran_on: str) -> bool:
        names = [f"{commit}:{path}", f"{ran_on}:{path}"]
        here, there = map(self._git.read_objects(names).get, names)
        return here == there or b"push" in (here or b"")

    def _in_statuses(self, commit: str, runs: dict[str, Run]) -> Iterator[Obstacle]:
        """Other services' statuses, and whether anything that counts has passed at all."""
        jobs = [(run, job) for run in runs.values() for job in self._jobs(run)]
        passed = [_names(run, job) for run, job in jobs if job.conclusion == "success"]
        for context, status in self._github.commits.statuses(commit).items():
            if status.state == "success":
                passed += [[context]] if self._required else []
            elif self._counts([context]):
                yield _outcome(context, None if status.state == "pending" else status.state)
        for pattern in self._required:
            if not any(_matches([pattern], names) for names in passed):
                yield Obstacle(f"no job named {pattern}, which is required, has passed")
        if not self._required and not any(map(self._counts, passed)):
            yield Obstacle("no required job has passed")


def _label(run: Run, job: Job) -> str:
    return f"{run.name} / {job.name}"


def _names(run: Run, job: Job | None = None) -> list[str]:
    """What a setting may call it."""
    return [run.name, run.path.rpartition("/")[2], *([job.name, _label(run, job)] if job else [])]


def _matches(patterns: Iterable[str], names: Sequence[str]) -> bool:
    """A matrix's jobs, such as "test (3.12)", also go by their common name."""
    names = [*names, *(name.partition(" (")[0] for name in names)]
    return any(p == name or fnmatchcase(name, p) for p in patterns for name in names)


def _outcome(what: str, conclusion: str | None) -> Obstacle:
    if conclusion is None:
        return Obstacle(f"{what} has not finished", pending=True)
    text = f"{what} {_OUTCOMES.get(conclusion, f'ended as {conclusion}')}"
    return Obstacle(text, pending=conclusion == "action_required")

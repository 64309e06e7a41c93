"""Finds the base that a pull request's jobs really tested, and its results."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bot.ci.branch import Branch
from bot.ci.executions import workflow_of
from bot.ci.gather import Gathered, Gatherer
from bot.ci.workflows import parse_workflow
from bot.github import GitHub, GitHubError, Pull, Run
from bot.render.summary import short
from pipelines.results.logs import merged_commits
from pipelines.results.model import Results

#: How far back a commit with results is looked for, and how many are asked about one by one.
MAX_ANCESTORS = 50
_ASKED = 5

_SHA = re.compile(r"[0-9a-f]{40}")


@dataclass
class Base:
    #: What the head was merged into, or else the merge base.
    tested: str
    results: Results | None = None
    notes: list[str] = field(default_factory=list)


def tested_base(gatherer: Gatherer, pull: Pull, branch: Branch, head: Gathered) -> Base:
    github, jobs = gatherer.store.github, head.results.jobs.values()
    named = Counter(job.base_commit for job in jobs if job.faults and job.base_commit)
    named = named or Counter(job.base_commit for job in jobs if job.base_commit)
    for sha, _ in named.most_common(3):
        if sha and sha != pull.head_sha and _is_on(branch, sha):
            return Base(sha)
    try:
        # Once merged, the head can itself be on the branch.
        merge_base = github.commits.merge_base(
            pull.base_sha if pull.merged else branch.name, pull.head_sha
        )
    except GitHubError as error:
        if error.status != 404 or not pull.base_sha:
            raise
        note = f"GitHub gives no merge base with {branch.name}, so the pull request's base is used."
        return Base(pull.base_sha, notes=[note])
    merged = [e for e in head.executions if e.run.event == "pull_request" and e.job.conclusion]
    merged = [execution for execution in merged if not execution.skipped]
    matters = any(job.faults or job.files or job.coverage for job in jobs)
    if not merged or not matters or merge_base in (c.sha for c in branch.commits[:1]):
        return Base(merge_base)
    # The log of a failed job is in the cache already.
    log = gatherer.store.log(max(merged, key=lambda execution: execution.failed).job)
    commits = merged_commits(log) if isinstance(log, Path) else None
    if commits and commits[0] == pull.head_sha and _is_on(branch, commits[1]):
        return Base(commits[1])
    note = f"No job says which commit of {branch.name} it merged, so the merge base is used."
    return Base(merge_base, notes=[note])


def _is_on(branch: Branch, sha: str) -> bool:
    try:
        return bool(_SHA.fullmatch(sha)) and branch.has(sha)
    except GitHubError as error:
        if error.status not in (404, 422):
            raise
        return False


def gather_base(gatherer: Gatherer, branch: Branch, base: Base, head: Gathered) -> None:
    """Fill in the results of the tested commit, or of its nearest ancestor that has some."""
    ours = {workflow_of(execution.run) for execution in head.executions}
    failed = {workflow_of(execution.run) for execution in head.executions if execution.failed}
    if not (found := _nearest(branch, base.tested, ours, failed)):
        base.notes.append(
            f"Neither the base {short(base.tested)} nor a recent ancestor has results. "
            f"Run the same workflows on pushes to {branch.name}."
        )
        return
    distance, sha, runs = found
    if distance:
        base.notes.append(
            f"The base {short(base.tested)} lacks finished results, so its nearest ancestor that "
            f"has them is used: {short(sha)}, {distance} commit{'s' * (distance > 1)} earlier."
        )
    failing = {key for key, job in head.results.jobs.items() if job.faults}
    runs = _comparable(gatherer.store.github, runs, ours | _waiting(head), sha)
    base.results = gatherer.gather(
        sha,
        runs,
        wants_reports=lambda run: workflow_of(run) in ours,
        wants_log=lambda execution: execution.key in failing,
    ).results
    for key in head.own_jobs:
        base.results.jobs.pop(key, None)


def _waiting(head: Gathered) -> set[str]:
    return {job.platform for job in head.results.jobs.values() if job.stands_for_workflow}


def _nearest(
    branch: Branch, sha: str, ours: set[str], failed: set[str]
) -> tuple[int, str, list[Run]] | None:
    """The nearest commit on which the workflows that failed have finished; else, on which any of
    ours has; else, that has a run at all."""
    best, best_rank = None, 0
    for distance, commit, runs in _candidates(branch, sha):
        done = {workflow_of(run) for run in runs if run.conclusion in ("success", "failure")}
        shared = bool(done & ours if ours else done)
        if shared and failed <= done:
            return distance, commit, runs
        if (rank := bool(runs) + shared) > best_rank:
            best, best_rank = (distance, commit, runs), rank
    return best


def _candidates(branch: Branch, sha: str) -> Iterator[tuple[int, str, list[Run]]]:
    yield 0, sha, branch.runs_of(sha)
    for distance, commit in enumerate(branch.around(sha)[1][1:MAX_ANCESTORS], 1):
        if distance <= _ASKED or commit.sha in branch.recent_runs:
            yield distance, commit.sha, branch.runs_of(commit.sha)


def _comparable(github: GitHub, runs: list[Run], ours: set[str], sha: str) -> list[Run]:
    """Leave out workflows that never run for a pull request, such as a deployment."""
    tested = {workflow_of(run) for run in runs if run.event != "schedule"}
    # A nightly run can have more jobs than a push's.
    runs = [run for run in runs if run.event != "schedule" or workflow_of(run) in ours - tested]
    others = {run.path for run in runs if workflow_of(run) not in ours}
    expected = {path for path in others if _runs_for_pulls(github.commits.file(sha, path))}
    return [run for run in runs if workflow_of(run) in ours or run.path in expected]


def _runs_for_pulls(workflow: bytes | None) -> bool:
    """True too where the file cannot tell."""
    triggers = parse_workflow("", workflow or b"").triggers
    on_any_push = "push" in triggers and not triggers["push"].keys() & {"branches", "tags"}
    return not triggers or "pull_request" in triggers or on_any_push

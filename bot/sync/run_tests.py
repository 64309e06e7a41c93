"""Runs the jobs on HEAD alone, as a laptop or one CI runner does."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bot.bump.pinned import Pinned
from bot.bump.testing import chosen_jobs, scratch_results
from bot.config import Config
from bot.git.checkout import Checkout
from bot.pins.finding import NoPin
from bot.triage.inventory import tests_of
from bot.triage.judge import judge
from bot.triage.report import Problem, Report
from bot.upstream import Upstream, upstream_url
from pipelines.jobs.runner import Job, Subject, results_folder, run_job
from pipelines.progress import note
from pipelines.results.folder import check_finished, job_folders, read_part
from pipelines.results.model import Results


@dataclass(frozen=True)
class Selection:
    jobs: Collection[str] = ()
    tests: Collection[str] = ()
    shard: tuple[int, int] | None = None
    dependency: str | None = None
    ref: str | None = None
    upstream: str | None = None


def run_jobs_on_head(
    checkout: Checkout, config: Config, wanted: Selection, out: Path | None
) -> tuple[Report, Path]:
    commit = checkout.tree().commit
    if checkout.git.run("--no-optional-locks", "status", "--porcelain", "--untracked-files=no"):
        note(f"Testing commit {commit[:10]}; your uncommitted changes are not in it.")
    plan = _plan(checkout, commit, config, wanted)
    out, results = out or scratch_results(), Results(commit=commit)
    merged = _merged_commits(checkout, commit)
    for job, tested in plan:
        folder = results_folder(out, job, wanted.shard)
        record = run_job(job, tested, folder, shard=wanted.shard, only=wanted.tests)
        if merged:
            record.base_commit, record.commit = merged
            record.write(folder)
        # Read as one part, since the other shards are not this run's to deliver.
        part = read_part(job.name, job_folders(folder)[folder], folder)
        check_finished(part, config.triage.error_patterns)
        results.jobs[part.key] = part
    asked_for = () if wanted.jobs else config.optional_jobs
    report, seen = judge(results, optional=asked_for), tests_of(results)
    for test in () if wanted.shard else wanted.tests:
        # "::module" stands for all of a module's tests.
        if test not in seen and not test.startswith("::"):
            report.problems.append(Problem("", f"No job ran the test {test}."))
    return report, out


def install_for_jobs(checkout: Checkout, config: Config, wanted: Selection) -> list[str]:
    """Put into the cache what the jobs would install, and name it."""
    plan = _plan(checkout, checkout.tree().commit, config, wanted)
    return list(dict.fromkeys(tested.label for job, tested in plan if tested.overlay(job.host)))


def _plan(
    checkout: Checkout, commit: str, config: Config, wanted: Selection
) -> list[tuple[Job, Subject]]:
    @cache
    def subject(name: str) -> Subject:
        return _subject(checkout, commit, config, name, wanted)

    owners = {name: job.dependency for name, job in config.job.items()}
    return [
        (job, subject(wanted.dependency or owners.get(job.name) or "onnx"))
        for job in chosen_jobs(config, wanted.jobs)
    ]


def _subject(
    checkout: Checkout, commit: str, config: Config, name: str, wanted: Selection
) -> Subject:
    dependency = config.dependency_named(name)
    try:
        pinned = Pinned.read(checkout, commit, dependency, wanted.upstream)
    except NoPin:
        upstream = Upstream(dependency, upstream_url(dependency, wanted.upstream))
        revision = upstream.resolve(wanted.ref) if wanted.ref else None
        return Subject(checkout.root, commit, name, dependency.package, revision, upstream)
    return pinned.subject(pinned.resolve(wanted.ref) if wanted.ref else None)


def _merged_commits(checkout: Checkout, commit: str) -> tuple[str, str] | None:
    """The base and head, when this is the trial merge that GitHub makes of a pull request."""
    if os.environ.get("GITHUB_EVENT_NAME") != "pull_request":
        return None
    merge = checkout.git.read_commit(commit)
    parents, message = [parent.hexsha for parent in merge.parents], str(merge.message)
    trial = len(parents) == 2 and message.startswith(f"Merge {parents[1]} into ")
    return (parents[0], parents[1]) if trial else None

"""Triage of a pull request: gather, judge, publish."""

from __future__ import annotations

import shlex
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from bot.ci.artifacts import Unpacker
from bot.ci.base import Base, gather_base, tested_base
from bot.ci.branch import Branch
from bot.ci.executions import is_testing, workflow_of
from bot.ci.gather import Gathered, Gatherer
from bot.ci.past_runs import History, chart
from bot.ci.posting import publish_report
from bot.ci.stack import find_stack, is_ghstack
from bot.ci.store import Store
from bot.ci.workflows import TEST
from bot.config import Config
from bot.git.branches import BRANCH_PREFIX
from bot.github import GitHub, GitHubError, Pull, Run
from bot.triage.coverage import add_coverage, has_coverage
from bot.triage.judge import judge
from bot.triage.report import Problem, Report
from pipelines.progress import note, working
from pipelines.results.coverage import added_in_hunks
from pipelines.results.model import Results

_DOWNLOADS_AT_ONCE = 12


@dataclass
class Triaged:
    report: Report
    #: The commit that the report is about.
    head: str
    pull: Pull
    may_publish: bool = False
    published: bool = False

    def publish(self, github: GitHub, report: Report) -> Triaged:
        """Write the comment and the status, if allowed. `report` may have gained suspects."""
        published = self.may_publish and publish_report(github, self.pull, report, self.head)
        return replace(self, report=report, published=published)


def judge_pull_request(
    github: GitHub,
    number: int,
    config: Config,
    *,
    publish: bool = True,
    with_history: bool = False,
) -> Triaged:
    """Without `publish`, or with the opt-out label, nothing is written and nothing is re-run.

    `with_history` adds each job's recent outcomes on the base branch, for the HTML report.
    """
    pull = get_pull(github, number)
    if publish and pull.has_label(config.triage.skip_label):
        note(f"Pull request {number} has the label {config.triage.skip_label}: writing nothing.")
        publish = False
    pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
    try:
        with (
            working(f"Reading the results of pull request {number}"),
            tempfile.TemporaryDirectory(prefix="bot-triage-") as scratch,
        ):
            store, unpacker = Store(github, pool), Unpacker(Path(scratch))
            gatherer = Gatherer(store, unpacker, config.triage.error_patterns)
            head = _gather_head(gatherer, pull)
            if publish and config.triage.rerun and pull.is_open and _rerun(github, head):
                head = _gather_head(gatherer, pull)
            report = _judge(gatherer, pull, head, config, with_history)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return Triaged(report, pull.head_sha, pull, may_publish=publish)


def get_pull(github: GitHub, number: int) -> Pull:
    try:
        return github.pulls.get(number)
    except GitHubError as error:
        if error.status != 404:
            raise
        raise GitHubError(
            f"{github.location.repository} has no pull request {number}, or the token may not see "
            "it. Check the number and GITHUB_REPOSITORY.",
            404,
        ) from error


def _gather_head(gatherer: Gatherer, pull: Pull) -> Gathered:
    def is_ours(run: Run) -> bool:
        # Another pull request, into another base, can have the same head commit.
        named = run.head_branch in ("", pull.head_branch) or run.event != "pull_request"
        return named and is_testing(run)

    runs = filter(is_ours, gatherer.store.github.actions.runs(head_sha=pull.head_sha))
    return gatherer.gather(pull.head_sha, list(runs), is_head=True)


def _rerun(github: GitHub, head: Gathered) -> bool:
    """Start again the jobs that the infrastructure failed at their first try."""
    tries = Counter((execution.run, execution.job.name) for execution in head.executions)
    due = defaultdict(list)
    for execution in head.infrastructure:
        if execution.run.status == "completed" and tries[execution.run, execution.job.name] == 1:
            due[execution.run].append(execution.job)
    started = False
    for run, jobs in due.items():
        try:
            # GitHub takes one request an attempt, and a single job only from the latest attempt.
            if len(jobs) == 1 and jobs[0].attempt == run.attempt:
                github.actions.rerun_job(run, jobs[0])
            else:
                github.actions.rerun(run)
            note(f"Re-running {', '.join(job.name for job in jobs)}: the infrastructure failed.")
            started = True
        except GitHubError as error:
            if error.status not in (403, 404, 409, 422):
                raise
            note(f"warning: could not re-run {run.name}, which needs `actions: write`. {error}")
    return started


def _judge(gatherer: Gatherer, pull: Pull, head: Gathered, config: Config, charted: bool) -> Report:
    github = gatherer.store.github
    stack = find_stack(github, pull)
    trunk = Branch(github, stack.trunk)
    if is_ghstack(pull) and stack.below:
        # ghstack's base branch is a copy of the pull request below, and no CI runs on it.
        lower = stack.below[0]
        branch, base = Branch(github, lower.head_branch), Base(lower.head_sha)
    else:
        branch = Branch(github, pull.base_branch) if stack.below else trunk
        base = tested_base(gatherer, pull, branch, head)
    gather_base(gatherer, branch, base, head)
    if is_ghstack(pull):
        for job in head.results.jobs.values():
            job.base_commit = None

    unasked = {j.name for j in config.job.values() if j.label and not pull.has_label(j.label)}
    if base.results:
        base.results.jobs = {
            key: job
            for key, job in base.results.jobs.items()
            if key in head.results.jobs or unasked.isdisjoint(job.names)
        }
    expected = [j.name for j in config.job.values() if j.name not in unasked]
    runs_ours = head.results.records or any(workflow_of(e.run) == TEST for e in head.executions)
    history = History(gatherer, trunk, stack, head, base.results or Results(), base.tested)
    report = judge(
        head.results,
        base.results,
        bump=pull.head_branch.startswith(BRANCH_PREFIX),
        optional=config.optional_jobs,
        # A repository can configure jobs for bumps alone, and run its CI in its own way.
        expected=expected if runs_ours else (),
        refine=history.refine,
    )
    if not head.results.jobs:
        why = "it has conflicts" if pull.mergeable is False else "none has started, or none applies"
        report.problems = [Problem("", f"No job has run on this commit: {why}.", pending=True)]
    report.notes += base.notes
    report.stack = stack.entries
    report.links = {label: _filled(url, pull) for label, url in config.triage.links.items()}
    report.blob_url = f"{github.location.web_url}/blob/{pull.head_sha}"
    if history.fixes:
        report.rebase = _rebase_commands(github, pull, trunk, config.promote.branch, history.fixes)
    if has_coverage(head.results, base.results):
        changed = github.pulls.files(pull.number)
        files = github.commits.paths(base.tested)
        add_coverage(
            report,
            head.results,
            base.results,
            files=files and {*files, *(file.filename for file in changed)},
            added={file.filename: added_in_hunks(file.patch or "") for file in changed},
        )
    if charted:
        report.history = chart(gatherer, trunk)
    return report


def _filled(url: str, pull: Pull) -> str:
    return url.replace("{pr}", str(pull.number)).replace("{sha}", pull.head_sha)


def _rebase_commands(
    github: GitHub, pull: Pull, trunk: Branch, strict: str, fixes: set[str]
) -> str:
    viable = None
    try:
        if trunk.name == github.default_branch:
            viable = github.commits.get(strict).sha
    except GitHubError as error:
        if error.status not in (404, 422):
            raise
    branch = strict if viable else trunk.name
    remote = f"{github.location.web_url}.git" if pull.from_fork else "origin"
    onto = "FETCH_HEAD" if pull.from_fork else f"origin/{branch}"
    lines = [shlex.join(["git", "fetch", remote, branch]), shlex.join(["git", "rebase", onto])]
    order = [commit.sha for commit in trunk.commits]
    if viable and (viable not in order or not fixes <= set(order[order.index(viable) :])):
        lines.insert(0, f"# {strict} does not have every fix yet; {trunk.name} has.")
    return "\n".join(lines)

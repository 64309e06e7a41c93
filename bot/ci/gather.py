"""Turns the runs of one commit into results: JUnit where there is some, the log where not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from bot.ci.artifacts import Makers, Unpacker, Upload, may_hold_results
from bot.ci.executions import Execution, choose, executions_of, is_this_job, workflow_results
from bot.ci.store import Store
from bot.github import GitHubError, Run, Unavailable
from pipelines.results.folder import check_finished
from pipelines.results.from_logs import add_causes, read_causes
from pipelines.results.logs import merged_commits
from pipelines.results.model import WHOLE_JOB, Fault, Gap, JobKey, JobResult, Results, all_of
from pipelines.results.shards import combine, name_shards

_LOST_RUNNER = re.compile(
    r"runner.{0,200} lost communication with|runner has received a shutdown signal"
    r"|not acquired by runner|no space left on device",
    re.IGNORECASE,
)
_RUNS_TESTS = re.compile(r"^(?!post |upload|publish|report|run \S+@).*(?<!la)test", re.IGNORECASE)


@dataclass
class Gathered:
    results: Results
    executions: list[Execution] = field(default_factory=list)
    #: The executions that the machine or a service failed.
    infrastructure: list[Execution] = field(default_factory=list)
    #: The job in which the bot itself is running.
    own_jobs: set[JobKey] = field(default_factory=set)


@dataclass
class Gatherer:
    store: Store
    unpacker: Unpacker
    patterns: Sequence[str]

    def gather(
        self,
        commit: str,
        runs: Sequence[Run],
        *,
        is_head: bool = False,
        only: Collection[JobKey] | None = None,
        wants_reports: Callable[[Run], bool] = lambda _: True,
        wants_log: Callable[[Execution], bool] = lambda _: True,
    ) -> Gathered:
        """`only` narrows the jobs. A log is fetched only for a failed job, and if it is wanted."""
        listed = zip(runs, self.store.each(self.store.jobs, runs), strict=True)
        by_run = {run: executions_of(run, jobs) for run, jobs in listed}
        everything = choose(by_run, worst=is_head)
        own = {execution.key for execution in everything if is_this_job(execution)}
        chosen = [e for e in everything if e.key not in own and (only is None or e.key in only)]
        parts = {e: e.blank_result() for e in chosen if not e.skipped}

        with_reports = filter(wants_reports, dict.fromkeys(e.run for e in everything))
        uploads = self._uploads([Makers(run, by_run[run]) for run in with_reports], parts, only)
        apart, explained = self._attach(uploads, parts)
        unexplained = [e for e in parts if e.failed and e not in explained]
        wanted = list(filter(wants_log, unexplained))
        logs = dict(
            zip(wanted, self.store.each(self.store.log, (e.job for e in wanted)), strict=True)
        )
        for execution in unexplained:
            reported = all_of(u.result.faults for u in uploads if u.maker == execution)
            self._explain(execution, parts[execution], logs.get(execution), reported, commit)
        for execution, part in parts.items():
            _conclude(execution, part)
        skipped = _tests_never_started(chosen, parts)
        infrastructure = [e for e, part in parts.items() if _has_infrastructure_fault(part)]

        results = combine([*parts.values(), *apart, *skipped, *workflow_results(by_run)])
        results.commit = commit
        results.coverage = [p for u in uploads if _is_loose_coverage(u) for p in u.result.coverage]
        return Gathered(results, chosen, infrastructure, own)

    def _uploads(
        self, runs: list[Makers], parts: Collection[Execution], only: Collection[JobKey] | None
    ) -> list[Upload]:
        store, wanted = self.store, []
        listings = store.each(store.artifacts, (makers.run for makers in runs))
        for makers, artifacts in zip(runs, listings, strict=True):
            for artifact in filter(may_hold_results, artifacts):
                maker = makers.of_artifact(artifact)
                if only is None or maker is None or maker in parts:
                    wanted.append((artifact, makers))
        files = store.each(store.archive, (artifact for artifact, _ in wanted))
        return [
            upload
            for (artifact, makers), file in zip(wanted, files, strict=True)
            for upload in self.unpacker.uploads(artifact, file, makers)
            if upload.maker is None or upload.maker in parts
        ]

    def _attach(
        self, uploads: list[Upload], parts: dict[Execution, JobResult]
    ) -> tuple[list[JobResult], set[Execution]]:
        """Give each job its results. Returns those that stay jobs of their own, and the
        executions whose failure our runner's records account for."""
        by_maker = defaultdict(list)
        for upload in uploads:
            if not _is_loose_coverage(upload):
                by_maker[upload.maker].append(upload.result)
        apart, explained = [], set()
        for maker, results in by_maker.items():
            own = maker is not None and _are_one_job(results, maker)
            for result in results:
                if result.record or (result.files and not own):
                    check_finished(result, self.patterns)
                if maker:
                    result.url = maker.job.url
                    failed_here = result.record and (result.faults or result.gaps)
                    if failed_here and len(_failed_steps(maker)) <= 1:
                        explained.add(maker)
                if maker and (own or not (result.record or result.files)):
                    _adopt(parts[maker], result)
                else:
                    apart.append(result)
        name_shards(apart)
        return apart, explained

    def _explain(
        self,
        execution: Execution,
        part: JobResult,
        log: Path | Unavailable | None,
        reported: set[str],
        commit: str,
    ) -> None:
        steps, causes = _failed_steps(execution), []
        if isinstance(log, Path):
            causes = read_causes(part, log, self.patterns)
            if (merged := merged_commits(log)) and merged[0] == commit:
                part.base_commit = part.base_commit or merged[1]
        names_tests = any(cause.test for cause in causes)
        if part.faults and len(steps) <= 1 and not names_tests:
            # The log's runner is not one that is known, and its errors are the report's.
            causes = [cause for cause in causes if cause.kind != "error"]
        if execution.job.conclusion == "timed_out":
            causes = [cause for cause in causes if cause.test or cause.kind == "infrastructure"]
        add_causes(part, causes, reported)
        accounted_for = names_tests or (part.faults and (causes or len(steps) <= 1))
        if not accounted_for and execution.job.conclusion == "failure":
            where = f"The step {steps[-1]!r} failed." if steps else "The job failed."
            why = log if isinstance(log, Unavailable) else "Its log shows no cause." * bool(log)
            part.faults[WHOLE_JOB] = [Fault(f"{where} {why}".strip(), generic=True)]
        whole = part.faults.get(WHOLE_JOB)
        if log and whole and all(fault.generic for fault in whole):
            part.faults[WHOLE_JOB] = self._lost_runner(execution) or whole

    def _lost_runner(self, execution: Execution) -> list[Fault]:
        try:
            messages = self.store.github.actions.annotations(execution.job)
        except GitHubError as error:
            if error.status not in (403, 404, 410):
                raise
            return []
        proof = [message for message in messages if _LOST_RUNNER.search(message[:1000])]
        return [Fault(message[:1000], kind="infrastructure") for message in proof[:1]]


def _failed_steps(execution: Execution) -> list[str]:
    return [step.name for step in execution.job.steps if step.conclusion == "failure"]


def _is_loose_coverage(upload: Upload) -> bool:
    result = upload.result
    return upload.maker is None and not (result.files or result.gaps or result.record)


def _are_one_job(results: list[JobResult], maker: Execution) -> bool:
    """Two results that hold the same test ran it in two settings, which must not be mixed."""
    recorded = [result for result in results if result.record]
    if recorded:
        return len(recorded) == 1 and bool(maker.shard or not recorded[0].shards)
    tests = [result.passed | result.faults.keys() for result in results] if results[1:] else []
    return sum(map(len, tests)) == len(all_of(tests))


def _adopt(part: JobResult, result: JobResult) -> None:
    result.shards = set()
    part.absorb(result)


def _conclude(execution: Execution, part: JobResult) -> None:
    if gap := execution.gap():
        part.gaps = [gap, *(other for other in part.gaps if other.what != gap.what)]
    elif part.files and not part.record and not part.gaps and WHOLE_JOB not in part.faults:
        check_finished(part)
    if part.faults and not part.gaps and not _has_infrastructure_fault(part):
        rest = dropwhile(lambda step: step.conclusion != "failure", execution.job.steps)
        skipped = (step.name for step in rest if step.conclusion == "skipped")
        if left_out := list(filter(_RUNS_TESTS.search, skipped)):
            part.gaps.append(Gap(f"never reached its step {left_out[0]!r}"))
    part.failed_in_ci = execution.failed
    part.succeeded = execution.job.conclusion == "success" and not part.faults and not part.gaps
    for faults in part.faults.values():
        for fault in faults:
            fault.url = execution.job.url
    for other in part.gaps:
        other.url = execution.job.url


def _has_infrastructure_fault(part: JobResult) -> bool:
    return any(fault.kind == "infrastructure" for some in part.faults.values() for fault in some)


def _tests_never_started(
    chosen: list[Execution], parts: dict[Execution, JobResult]
) -> list[JobResult]:
    """Test jobs that were skipped beside a failed build, or once another job's tests had failed.
    If the base skipped them too, nothing else would show that they are missing."""
    latest = {(e.run.id, e.job.name): e for e in chosen}.values()
    failed = [e for e in latest if e in parts and e.failed]

    def stopped_by(execution: Execution, other: Execution) -> bool:
        # A job that its own condition rules out is skipped at once, before any test has failed.
        later = execution.job.completed_at >= other.job.completed_at
        return other.run == execution.run and (later or WHOLE_JOB in parts[other].faults)

    results = []
    for execution in (e for e in latest if e.skipped and _RUNS_TESTS.search(e.name)):
        if any(stopped_by(execution, other) for other in failed):
            results.append(result := execution.blank_result())
            result.gaps.append(Gap("was skipped after another job failed"))
    return results

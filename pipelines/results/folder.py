"""Reads a results folder: one subfolder, or one loose file, for each job."""

from __future__ import annotations

import os
import re
import signal
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipelines.errors import UserError
from pipelines.results.coverage import is_coverage_report
from pipelines.results.from_logs import consult_logs
from pipelines.results.junit import JUNIT_ROOTS, UnreadableReport, Usage, read_junit
from pipelines.results.model import Completion, Gap, JobResult, Results
from pipelines.results.other_xml import failed_tests_in
from pipelines.results.record import FILE_NAME, JobRecord
from pipelines.results.shards import combine, name_shards, parse_shard
from pipelines.stored import read_record

_LOG_SUFFIXES = (".log", ".log.gz")
_LCOV_SUFFIXES = (".info", ".lcov", "lcov.dat", "lcov.txt")
_SUFFIXES = (".xml", *_LOG_SUFFIXES, *_LCOV_SUFFIXES)
#: What archivers, Python, coverage.py and pytest-html leave beside a report.
_NOT_JOBS = ("__MACOSX", "__pycache__", "htmlcov", "assets")
_REPORT_NAME = re.compile(r"unit|test|result|report", re.IGNORECASE)
#: Tools that answer failed tests with a status other than 1.
_FAILED_TESTS_STATUS = {2: re.compile(r"\bg?make\b"), 8: re.compile(r"\bctest\b")}


def is_result_file(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) or name.rpartition("/")[2] == FILE_NAME


def read_results(path: Path, *, patterns: Sequence[str] = ()) -> Results:
    """Every job under `path`. What cannot be read becomes a gap in its job, never an exception.

    `patterns` are the user's own error patterns for logs.
    """
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a folder of test results.")
    parts, loose_coverage, usage = [], [], Usage()
    for folder, name, files in _job_files(path):
        part = read_part(name, files, folder or files[0].parent, usage=usage)
        if folder is None and not (part.files or part.logs or part.gaps):
            loose_coverage += part.coverage
        else:
            check_finished(part, patterns)
            parts.append(part)
    name_shards(parts)
    results = combine(parts)
    results.coverage = loose_coverage
    commits = {record.commit for record in results.records if record.commit}
    for job in results.jobs.values() if len(commits) > 1 else ():
        if job.record and job.record.commit:
            job.gaps.append(Gap(f"tested {job.record.commit[:7]}, and other jobs another commit"))
            job.completion = None
    return results


def _job_files(path: Path) -> Iterable[tuple[Path | None, str, list[Path]]]:
    """Each job's folder (None for loose files), name and files."""
    if path.is_file():
        yield None, _stem(path), [path]
        return
    if (path / FILE_NAME).exists():
        yield from ((folder, folder.name, files) for folder, files in job_folders(path).items())
        return
    loose = defaultdict(list)
    for entry in sorted(path.iterdir()):
        if entry.name.startswith(".") or entry.name in _NOT_JOBS:
            continue
        if entry.is_dir():
            for folder, files in (job_folders(entry) or {entry: []}).items():
                yield folder, folder.name, files
        elif is_result_file(entry.name):
            loose[_stem(entry)].append(entry)
    yield from ((None, name, files) for name, files in loose.items())


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def job_folders(top: Path) -> dict[Path, list[Path]]:
    """Result files by the nearest folder above them that has a job.json, or else by `top`."""
    owners, found = {top.parent: top}, defaultdict(list)
    for directory, subfolders, names in os.walk(top, onerror=_raise):
        subfolders.sort()
        folder = Path(directory)
        owner = owners[folder] = folder if FILE_NAME in names else owners[folder.parent]
        for name in sorted(names):
            if is_result_file(name) and not name.startswith("._"):
                found[owner].append(folder / name)
    return found


def _raise(error: OSError) -> None:
    raise error


def read_part(
    name: str, files: list[Path], folder: Path, *, mixed: bool = False, usage: Usage | None = None
) -> JobResult:
    """One execution of a job. `mixed` files may include XML that is no report at all."""
    part, usage = JobResult(name), usage or Usage()
    others: dict[str, int] = {}
    for path in files:
        shown = path.relative_to(folder).as_posix()
        if not path.is_file():
            part.gaps.append(Gap(f"has an unreadable report: {shown} is not a plain file"))
        elif path.name == FILE_NAME:
            _take_record(part, path)
        elif path.name.lower().endswith(_LOG_SUFFIXES):
            part.logs.append(path)
        elif is_coverage_report(path):
            part.coverage.append(path)
        elif path.name.lower().endswith(_LCOV_SUFFIXES):
            continue
        else:
            _take_xml(part, path, shown, mixed, usage, others)
    for shown, failed in others.items():
        if failed > len(part.faults):
            what = f"has failed tests in {shown}, which is not a JUnit report"
            part.gaps.append(Gap(what, remedy="Have that test runner write JUnit XML."))
    return part


def _take_record(part: JobResult, path: Path) -> None:
    try:
        record = part.record = read_record(path, JobRecord)
    except UserError as error:
        part.gaps.append(Gap(f"has an unreadable record: {error}"))
        return
    part.name, part.platform, part.attempt = record.name, record.platform, record.attempt
    part.notes += record.notes
    part.base_commit = record.base_commit
    if record.shard and (shard := parse_shard(record.shard)):
        part.shards.add(shard)
    elif record.shard:
        part.gaps.append(Gap(f"has an unreadable record: its shard is {record.shard[:20]!r}"))


def _take_xml(
    part: JobResult, path: Path, shown: str, mixed: bool, usage: Usage, others: dict[str, int]
) -> None:
    """Read a JUnit report into `part`. Other XML enters `others`, with its failed tests."""
    try:
        report = read_junit(path, usage)
    except UnreadableReport as error:
        if error.root and error.root not in JUNIT_ROOTS:
            others[shown] = failed_tests_in(path, error.root)
        elif error.root or _REPORT_NAME.search(shown) or not mixed:
            part.gaps.append(Gap(f"has an unreadable report: {shown} {error}"))
    else:
        report.gaps = [Gap(f"has a doubtful report: {shown} {gap.what}") for gap in report.gaps]
        part.absorb(report)


def check_finished(part: JobResult, patterns: Sequence[str] = ()) -> None:
    """Give the part a gap unless it ran tests, and ran them to the end."""
    what = _abnormal_end(part.record, bool(part.faults)) if part.record else None
    if not what and not part.gaps:
        what = _emptiness(part)
    if what:
        part.gaps.insert(0, Gap(what))
    if part.logs:
        consult_logs(part, patterns)
    part.succeeded = not part.gaps and not part.faults
    part.completion = None if part.gaps else _completion(part)


def _completion(part: JobResult) -> Completion:
    if part.record is None:
        return "files"
    return "accounted" if part.faults else "green"


def _abnormal_end(record: JobRecord, tests_failed: bool) -> str | None:
    status = record.exit_status
    if record.problem:
        return f"gave no usable result: {record.problem}"
    if status is None:
        return "never finished"
    number = -status if status < 0 else status - 128
    if number in list(signal.Signals):
        return f"crashed: it was killed by {signal.Signals(number).name}"
    if status and not tests_failed:
        return f"exited with status {status}, though no test report shows a failure"
    tool = _FAILED_TESTS_STATUS.get(status)
    if status in (0, 1) or (tool and tool.search(record.command or "")):
        return None
    return f"stopped early, with exit status {status}"


def _emptiness(part: JobResult) -> str | None:
    if not part.files:
        return "left no test report"
    if part.passed or len(part.faults) > len(part.uncollected):
        return None
    if part.faults:
        return "ran no tests: they could not be collected"
    return "ran no tests: all were skipped" if part.skipped else "ran no tests"

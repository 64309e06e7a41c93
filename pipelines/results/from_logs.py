"""Adds to a job's results what only its log knows."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.errors import UserError
from pipelines.results.model import WHOLE_JOB, Fault, Gap, JobResult, junit_id

if TYPE_CHECKING:
    from pipelines.results.logs import Cause

_ENDINGS = {
    "crash": "crashed",
    "memory": "ran out of memory",
    "timeout": "timed out",
    "cancelled": "was cancelled",
}


def read_causes(part: JobResult, log: Path, patterns: Sequence[str]) -> list[Cause]:
    """The log's causes. Signs that the job did not run to its end become gaps."""
    # Compiling the rules takes time that a run with no log to read should not spend.
    from pipelines.results.logs import explain_log

    try:
        causes = explain_log(log, patterns=patterns)
    except UserError as error:
        what = str(error).replace(str(log), log.name).rstrip(".")
        part.gaps.append(Gap(f"has an unreadable log: {what}"))
        return []
    if causes and causes[0].kind == "infrastructure":
        return causes[:1]  # the rest follows from it
    for cause in causes:
        if cause.kind == "limit":
            part.gaps.append(Gap(f"may hide further failures: {cause.text.rstrip('.')}"))
    if ending := next((cause for cause in causes if cause.kind in _ENDINGS), None):
        part.gaps.append(Gap(_ENDINGS[ending.kind], ending.context))
    return [cause for cause in causes if cause.kind != "limit"]


def add_causes(part: JobResult, causes: Sequence[Cause], reported: Collection[str] = ()) -> None:
    """Make faults of the causes, but for tests that a report already shows as failed."""
    ids = set(reported)
    names = {test.partition("::")[2] for test in ids}
    for cause in causes:
        if cause.test is None or not _is_reported(cause.test, ids, names):
            part.faults.setdefault(cause.test or WHOLE_JOB, []).append(_fault(cause, part.url))


def _is_reported(test: str, ids: set[str], names: set[str]) -> bool:
    if ".py" in test:
        # pytest's ids depend on its root folder, so a longer path can name the same test.
        dotted = junit_id(test).lstrip(":")
        tails = [dotted, *(dotted[dot.end() :] for dot in re.finditer(r"\.", dotted))]
        return any(tail in ids or f"::{tail}" in ids for tail in tails)
    return test in names or not names.isdisjoint(re.split(r"[ .:#()]+", test))


def _fault(cause: Cause, url: str | None) -> Fault:
    said = [cause.error] if cause.test else [cause.text.strip(), cause.error]
    message = "\n".join(filter(None, said))
    return Fault(
        message,
        cause.context,
        "infrastructure" if cause.kind == "infrastructure" else "failure",
        generic=cause.generic or not message or message.endswith("..."),
        log_line=cause.line,
        url=url,
    )


def consult_logs(part: JobResult, patterns: Sequence[str]) -> None:
    """Read the logs in a job's folder, unless its record and reports show it green."""
    if part.record and not part.gaps and not part.faults:
        return
    known_gaps = list(part.gaps)
    causes = [cause for log in part.logs for cause in read_causes(part, log, patterns)]
    if known_gaps:
        part.gaps = known_gaps
        if causes and not known_gaps[0].excerpt:
            known_gaps[0].excerpt = causes[0].context
    # A record says how the job ended. Without one, and without a report, the log is all there is.
    log_is_all = not part.record and not part.files
    add_causes(
        part,
        [
            cause
            for cause in causes
            if (cause.kind == "infrastructure" and part.gaps)
            or (cause.test and not part.files)
            or (log_is_all and cause.kind not in _ENDINGS)
        ],
    )

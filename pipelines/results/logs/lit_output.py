"""LLVM's lit. With -v it prints a report on each failed test, between two rows of stars."""

from __future__ import annotations

import re
from itertools import islice, takewhile

from pipelines.results.logs.failures import Failure, Failures
from pipelines.results.logs.lines import Line
from pipelines.results.logs.rule import Rule

_STARS = "*" * 20
REPORT = Rule(r"^\*{20} TEST '(?P<test>.+)' FAILED \*{20}$", r"\*{20}")
REPORT_ENDS = Rule(r"^\*{20}$", r"\*{20}")
RULES = [REPORT, REPORT_ENDS]

_LINES_SEARCHED = 200
_ERROR = re.compile(r"\berror: |\w(?:Error|ERROR): |Assertion .* failed|: Failure$|not found$")
_OWN_WORDS = re.compile(r"# (?:error: command failed|executed command|RUN:)|RUN: |\+ ")
_ENDING = re.compile(r"Exit Code: |Timeout: |Test has no |Unable to ")


def failure_of(heading: Line, failures: Failures) -> Failure:
    """The failure that a report tells of. Its error is the first that a command printed."""
    following = islice(heading.following(), _LINES_SEARCHED)
    report = list(takewhile(lambda line: line.text != _STARS, following))
    errors = (x for x in report if _ERROR.search(x.text) and not _OWN_WORDS.match(x.text))
    endings = [line for line in report if _ENDING.match(line.text)]
    said = next(errors, None) or (endings[-1] if endings else None)
    error = said.text.removeprefix("# | ") if said else None
    failure = failures.mention(REPORT.groups(heading.text)["test"], heading, error, detail=1)
    failure.around = failures.keep(said or heading)
    return failure

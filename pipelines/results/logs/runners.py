"""How test runners other than pytest name a failed test. A new runner is one entry."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import islice

from pipelines.results.logs.lines import Line
from pipelines.results.logs.rule import COLOURS, START, Rule


@dataclass(frozen=True)
class Runner(Rule):
    """The pattern has a group `test`, and may have `suite` and `error`."""

    #: 1 where the line heads the failure's report, 0 where it only lists the test.
    detail: int = 1
    #: Must match one of the next few lines. Its groups count as the pattern's own.
    then: str | None = None
    #: The report is above the line, and reaches back to a line that matches this.
    since: str | None = None


_NUMBERED = rf"(?:{START}|  )\d+\) "
_PYTHON_CASE = r"(?P<test>\S+) \((?P<suite>[\w.<>]+)\)"

#: Its report is read further by the traceback that follows.
UNITTEST = Runner(
    rf"^(?:FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (?:{_PYTHON_CASE}(?:$| [(\[])"
    r"|(?P<test2>\S.*))",
    "FAIL|ERROR|UNEXPECTED S",
)

RUNNERS = [
    # unittest and nose, verbose
    Runner(
        rf"^\s*(?:{_PYTHON_CASE}.*|(?P<test2>[\w.]+(?:\(.*\))?)) \.\.\. (?:FAIL|ERROR)(?: \(.*s\))?$",
        "FAIL|ERROR",
        detail=0,
    ),
    # GoogleTest
    Runner(
        r"\[  FAILED  \] (?P<test>[\w/]+\.[\w/]+)(?:, where .*)? \(\d+ ms\)$",
        "FAIL",
        since=r"\[ RUN +\]",
    ),
    Runner(r"\[  FAILED  \] (?P<test>[\w/]+\.[\w/]+)(?:,|$)", "FAIL", detail=0),
    # CTest
    Runner(
        r"Test +#\d+: (?P<test>.+?) \.*\*\*\*(?P<error>[A-Z].*?) +[\d.]+ sec",
        r"\*\*\*[A-Z]",
    ),
    Runner(
        r"^\s+\d+ - (?P<test>.+) \((?P<error>Failed|SEGFAULT|Timeout|Not Run|ILLEGAL|BAD_COMMAND"
        r"|(?:Subprocess|Child) \w+|Exit code .*|NUMERICAL|OTHER_FAULT)\)",
        r" \((?:Failed|SEGFAULT|Timeout|Not Run|ILLEGAL|BAD_|Subprocess|Child|Exit c|NUMER|OTHER_)",
        detail=0,
    ),
    # Meson, Bazel, Automake and TAP
    Runner(
        r"^ *\d+/\d+ (?P<test>\S.*?) +(?P<error>FAIL|ERROR|TIMEOUT) +[\d.]+ ?s",
        "FAIL|ERROR|TIMEOUT",
    ),
    Runner(r"^(?P<test>@?\w*//\S+) +(?:FAILED|TIMEOUT) in ", "FAIL|TIMEOUT", detail=0),
    Runner(r"^FAIL: (?P<test>[\w./+-]+)(?: \d+ - .*)?$", "FAIL", detail=0),
    Runner(r"^\s*not ok \d+ (?:- )?(?P<test>[^#]+)(?:$|# time)", "not ok "),
    Runner(r"^\s*#\s+Failed test (?:'(?P<test>.*)'|(?P<test2>at .*))", "Failed test "),
    # Go and Rust
    Runner(r"^\s*--- FAIL: (?P<test>\S+)", "FAIL"),
    Runner(r"^\s*\[(?:Fail|FAIL)\] (?P<test>.*\[It\].*)", r"\[Fail\]|FAIL", detail=0),
    Runner(r"^test (?P<test>\S.*?)(?: - should panic)? \.\.\. FAILED", "FAIL", detail=0),
    Runner(r"^---- (?P<test>\S.*) stdout ----$", " stdout ----", then="panicked|[Ee]rror"),
    Runner(r"^\s+FAIL \[ *[\d.]+s\] (?:\(.*?\) )?(?P<test>.+)", "FAIL", detail=0),
    # Surefire, Gradle, sbt and clojure.test
    Runner(
        r"^(?:\[ERROR\] )?(?P<test>[^\s:]+(?:\(.*\))?(?:\[.*\])?) +(?:-- )?Time elapsed.*<<< (?:FAIL|ERROR)",
        "FAIL|ERROR",
    ),
    Runner(r"^(?P<test>[\w.$][^>]* > .+) FAILED$", "FAIL"),
    Runner(r"^(?:\[info\])?\s*- (?P<test>.+) \*\*\* FAILED \*\*\*", "FAIL"),
    Runner(r"^\[error\] Test (?P<test>\S+) failed: (?P<error>.*)", r"\] Test \S+ failed"),
    Runner(r"^(?:FAIL|ERROR) in \(?(?P<test>[^\s)]+)\)? \(", "FAIL|ERROR"),
    # Jest, Vitest, Karma and Playwright
    Runner(r"^\s+● (?P<test>.+ › .+|Test suite failed to run)", "● "),
    Runner(r"^\s+● (?P<test>.+)", "● ", then=r"^\s+(?:expect\(|\w*Error\b|thrown:)"),
    Runner(r"^ FAIL  (?P<test>.+ > .+)", "FAIL"),
    Runner(r"^\w[\w ]* [\d.]+ \([^)]*\) (?P<test>[^:].*) FAILED$", "FAIL"),
    # Minitest, test-unit, XCTest and .NET
    Runner(
        r"^\s*(?:\d+\) )?(?:Failure|Error):$",
        r"(?:Failure|Error):[\r\n\x1b]",
        then=r"^(?P<test>[\w:]+[^#]*#test_.*?|test\w+\([\w:]+\))(?: \[.*\])?:?$",
    ),
    Runner(r"^(?:Failure|Error): (?P<test>test.*\([\w:]+\))", "(?:Failure|Error): test"),
    Runner(r": error: -?\[?(?P<test>[\w.]+[ .]test\w+)\]? : (?P<error>.*)", "error:"),
    Runner(r"^\s+(?:Failed|X) (?P<test>[\w.]+(?:\(.*\))?) \[[^\]]*s\]$", "  Failed |  X "),
    # Numbered reports: PHPUnit, ExUnit, RSpec, Mocha and Jasmine
    Runner(r"^\d+\) (?P<test>[\w\\]+::\w+(?: with data set (?:#\d+|\"[^\"]*\"))?)", _NUMBERED),
    Runner(r"^\s+\d+\) (?P<test>(?:doc)?test .+ \([\w.]+\))$", _NUMBERED),
    Runner(
        r"^\s{0,4}\d+\) (?P<test>\S.*?):?$",
        _NUMBERED,
        then=r"^\s+(?:Failure/Error|Got \d+ failure|Message:|(?:Uncaught )?\w*Error\b|expected)",
    ),
    Runner(r"^rspec \S+ # (?P<test>.+)", rf"rspec {COLOURS}['.]", detail=0),
]

_RULED = re.compile(r"[\s=_*~-]*")


def name_of(groups: dict[str, str]) -> str:
    """Python 3.11 added the method's name to the part in brackets; both give one name."""
    test, suite = groups["test"].strip(), groups.get("suite")
    if suite is None:
        return test
    return suite if suite.endswith(f".{test}") else f"{suite}.{test}"


def confirm(runner: Runner, line: Line, groups: dict[str, str]) -> Line | None:
    """The line that holds the test's error, or None if this is not a failed test after all."""
    if runner.since:
        report = []
        for earlier in islice(line.preceding(), 200):
            if re.search(runner.since, earlier.text):
                break
            report.append(earlier)
        found = [one for one in report if re.search(r": (?:Failure$|error: )", one.text)]
        if found:
            details = [one.text for one in reversed(report) if one.number > found[-1].number]
            groups["error"] = " ".join(" ".join(details[:5] or [found[-1].text]).split())
        return found[-1] if found else line
    following = (one for one in islice(line.following(), 8) if not _RULED.fullmatch(one.text))
    if runner.then:
        for later in following:
            if match := re.search(runner.then, later.text[:500]):
                groups.update(match.groupdict())
                if not match.groupdict():
                    groups["error"] = later.text
                break
        else:
            return None
    if runner.detail and (first := next(following, None)):
        if runner.then and groups.get("error", "").endswith(":"):
            groups["error"] += f" {first.text.strip()}"
        groups.setdefault("error", first.text)
    return line


def is_ruled_off(line: Line) -> bool:
    """unittest puts a rule above a report's heading and another below; a logger does not."""
    return any(text.endswith("=" * 20) for text in line.before(1)) or any(
        text == "-" * 70 for text in line.after(2)
    )

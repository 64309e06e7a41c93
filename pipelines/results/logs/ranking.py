"""Chooses among the signs of failure that a failed step holds."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import dropwhile, islice, pairwise, takewhile

from pipelines.results.logs.cause import Cause
from pipelines.results.logs.errors import (
    CLEAR,
    COMMAND_FAILED,
    CUSTOM,
    ECHO,
    EXCEPTION,
    HINT,
    KILLED,
    LAST_WORDS,
    LIKELY,
    NOISE,
    PREFACE,
    STRICT,
    TIMED_OUT,
    WARNED,
    WRAPPER,
    Sign,
)
from pipelines.results.logs.lines import Line, shorten
from pipelines.results.logs.runners import name_of
from pipelines.results.logs.steps import Finding, Step

#: For one step, beside its failed tests.
MAX_CAUSES = 40
_TAIL_LINES = 400
_PARAGRAPH = 8
_PASSED_TEST = re.compile(
    r"(?:^|\.\.\. )ok(?: \([\d.]+m?s\))?$|^PASSED\b|::\S+ PASSED\b|^\[ +OK \]|^\s*--- PASS"
)
_PLUMBING = re.compile(
    r"travis_|##\[|\++ (?!exit [1-9])|\$ |Done\. Your build|Your build has been|\W*$"
    r"|section_(?:end|start)|(?:real|user|sys)\s+\d|OK(?: \(|$)|\S*make\S*: \w+ing directory"
    r"|nox > (?!Session \S+ \w+: )|\S+: \w+(?:\[\d+\])?> "
    r"|\s*(?:Collecting|Downloading|Requirement already) "
)
_WARNING = re.compile(r"(?:^|: )(?:WARNING|ERROR|CRITICAL)(?::| +- )")
_ABORTED = re.compile(r"Abort trap|Aborted +(?:\(core|$)")
_SEQUEL = re.compile(r"\s*(?:--> |╰─▶|├─▶|[Cc]aused? ?(?:by)?: )")
_FATAL_STATUS = re.compile(r"(?:code|status|with) (124|13[24-79])\b")
_RUNNING_TEST = re.compile(
    r"\[ RUN +\] (\S+)|(\S+\.py::[^\s\[]+(?:\[.*?\])?)(?: |$)|(test\w*) \(([\w.]+)\) \.\.\."
)
_TEST_FRAME = re.compile(r'File "(?:[^"]*[/\\])?([^"/\\]+)", line \d+,? in (test\w*)$')
_TEST_ENDED = re.compile(r"\[ +(?:OK|FAILED|SKIPPED) +\]|\b(?:PASSED|FAILED|SKIPPED|XFAIL|ok)\b")


def gather(step: Step, sign_of: Callable[[Line], Sign | None]) -> list[Finding]:
    """What the scan found, and a closer look at the lines before the step stopped."""
    found = {finding.line.number: finding for finding in step.findings()}

    def look(lines: Iterator[Line]) -> int:
        """Gives the line of the last test that passed, where it stops."""
        hunk: list[int] = []
        for line in lines:
            if line.text.startswith("@@ -"):  # a diff quotes files, whatever they say
                found.update((n, Finding(found[n].line, ECHO)) for n in hunk if n in found)
            hunk = [*hunk, line.number] if line.text[0] in " +-" else []
            if _PASSED_TEST.search(line.text[:1000]):
                return line.number
            sign = None if line.number in found or _PLUMBING.match(line.text) else sign_of(line)
            if sign is PREFACE:
                line = next(line.following(), line)
                known = found.get(line.number)
                sign = known.sign if known and known.sign.weight > sign.weight else sign
            if sign and sign is not EXCEPTION:  # the scan has followed each traceback to its end
                found[line.number] = Finding(line, sign)
        return 0

    passed = look(islice(_output_before(step.end, max(step.first_line, step.totals)), _TAIL_LINES))
    if strict := next((one.line for one in found.values() if one.sign is STRICT), None):
        tail = islice(_output_before(step.end, max(step.first_line, step.recovered)), _TAIL_LINES)
        warnings = (x for x in tail if x.number < strict.number and _WARNING.search(x.text))
        found.update((line.number, Finding(line, WARNED)) for line in warnings)
    stops = _stops(list(found.values()), step)
    for finding in found.values():
        if finding.line.number < passed and finding.typical_of_tests:
            finding.in_tests |= _distance(finding, stops) > 3
    stop = found[stops[0]].line if stops else step.end
    bounds = (step.first_line, step.totals, step.recovered, passed)
    floor = max((at for at in bounds if stop and at < stop.number), default=step.first_line)
    look(islice(_output_before(stop, floor), 20))
    if stops or step.failed:
        said = (line for line in _output_before(stop, floor) if not _is_aside(line, found))
        words = list(islice(said, _PARAGRAPH + 1))
        if words and words[0].number not in found:
            start = _paragraph_start(words)
            found.setdefault(start.number, Finding(start, LAST_WORDS))
            if stop and (status := _FATAL_STATUS.search(stop.text)):
                sign = TIMED_OUT if status[1] == "124" else KILLED
                found[words[0].number] = Finding(words[0], sign)
    return [finding for finding in found.values() if finding.sign.weight > NOISE]


def _output_before(end: Line | None, floor: int) -> Iterator[Line]:
    if end is None:
        return iter(())
    lines = takewhile(lambda line: line.number > floor, end.preceding())
    if '" exited with' in end.text and not end.text.startswith("The command"):
        # Travis repeats the whole of a script as it reports the exit status.
        return islice(dropwhile(lambda x: not x.text.startswith("The command"), lines), 1, None)
    return lines


def _is_aside(line: Line, found: dict[int, Finding]) -> bool:
    finding = found.get(line.number)
    return bool(_PLUMBING.match(line.text) or (finding and finding.sign.weight <= WRAPPER))


def _paragraph_start(lines: list[Line]) -> Line:
    """A short message starts with its point. In a long run of output, the last line has it."""
    for line, earlier in pairwise(lines):
        if earlier.number < line.number - 1 and not line.before(1)[0].startswith("+ echo"):
            return line
    return lines[0 if len(lines) > _PARAGRAPH else -1]


def _stops(findings: list[Finding], step: Step) -> list[int]:
    """The lines that report a failed command."""
    wrappers = (one for one in findings if one.sign.weight == WRAPPER and not one.in_tests)
    lines = (one.line.number for one in wrappers if one.sign is not LAST_WORDS)
    return sorted(number for number in lines if number > step.recovered)


def _distance(finding: Finding, stops: list[int]) -> float:
    index = bisect_left(stops, finding.line.number)
    return stops[index] - finding.line.number if index < len(stops) else float("inf")


def _stale(findings: list[Finding], stops: list[int]) -> set[int]:
    """Lines that the step went on after: neither a stop nor more of their cascade follows soon."""
    stale = set()
    next_fatal: dict[int, int] = {}
    for finding in sorted(findings, key=lambda one: -one.line.number):
        sign, number = finding.sign, finding.line.number
        wordy = sign.kind in ("build", "crash", "timeout")  # notes or a stack come after it
        reach = 15 if sign.weight < LIKELY else 300 if wordy else 60
        follows = sign.cascade and next_fatal.get(id(sign), number + reach + 1) - number <= reach
        if follows or sign is CUSTOM or _distance(finding, stops) <= reach:
            next_fatal[id(sign)] = number
        else:
            stale.add(number)
    return stale


def causes_of(step: Step, findings: list[Finding], last_test: int) -> list[Cause]:
    """Most likely first. Beside failed tests, only what they do not account for.

    `last_test` is the line of the step's last failed test, or 0.
    """
    stops = _stops(findings, step)
    aborts = sorted(one.line.number for one in findings if _ABORTED.search(one.line.text))
    stale = _stale(findings, [*stops, step.end.number] if step.end else stops)
    stale.update(one.line.number for one in findings if one.line.number <= step.recovered)

    def order(finding: Finding) -> tuple[float, int]:
        sign, number = finding.sign, finding.line.number
        weight = sign.weight
        if sign is LAST_WORDS:
            weight += 0.5
        elif number <= step.recovered and sign is not CUSTOM:
            weight = WRAPPER + weight / 20
        elif weight >= HINT and 0 < _distance(finding, aborts) <= 4 and sign.kind != "crash":
            weight = CLEAR + weight / 5  # a program says why before it aborts
        elif number in stale:
            weight -= 1.75
        elif not sign.cascade and weight > WRAPPER and _distance(finding, stops[:1]) <= 5:
            weight += 0.4  # what follows the first failed command is mostly its callers' account
        return -weight, number if sign.cascade or sign.weight == WRAPPER else -number

    def counts(finding: Finding) -> bool:
        sign, number = finding.sign, finding.line.number
        if finding.in_tests or (sign.weight == WRAPPER and _is_bare_status(finding)):
            return False
        if not last_test or sign is COMMAND_FAILED:
            return True
        probe = sign.kind == "build" and number in stale and number < step.totals
        later = sign.weight >= LIKELY and last_test < step.totals < number
        return (sign.weight >= CLEAR and not probe) or later

    ranked = sorted(filter(counts, findings), key=order)
    distinct: dict[str, Finding] = {}
    for finding in ranked:
        text = f"{finding.line.text.strip()} {_sequel(finding.line)}"
        # Lesser lines are echoes of the best one, unless they stand on their own.
        if finding is ranked[0] or finding.sign.weight >= max(
            LIKELY, min(ranked[0].sign.weight, CLEAR)
        ):
            earlier = distinct.setdefault(text, finding)
            if earlier.sign.kind in ("error", "dependency") and earlier.sign is not CUSTOM:
                # Of a command's attempts, the last one failed the step.
                distinct[text] = max(earlier, finding, key=lambda one: one.line.number)
    kept = list(distinct.values())
    causes = [_cause(one, one.line.number in stale) for one in kept[:MAX_CAUSES]]
    if len(kept) > MAX_CAUSES:
        text = f"A step has more than {MAX_CAUSES} errors; the rest are not listed."
        causes.append(Cause(kept[MAX_CAUSES].line.number, text, kind="limit", generic=True))
    return causes


def _is_bare_status(finding: Finding) -> bool:
    return bool(
        re.search(r"(?i)^\W*(?:\w+ ){0,4}exit(?: code| status)? \d+\.?$", finding.line.text)
    )


def _sequel(line: Line) -> str | None:
    """What the next lines add: the message after a colon, a reason, or the place."""
    after = line.after(3)
    said = after[:2] if line.text.endswith(":") else takewhile(_SEQUEL.match, after)
    return shorten(" ".join(" ".join(said).split()), 400) or None


def _cause(finding: Finding, stale: bool) -> Cause:
    line, sign = finding.line, finding.sign
    text, error = shorten(line.text.strip(), 1000), _sequel(line)
    before = 8 if sign is EXCEPTION or sign.weight <= HINT else 3
    # An outage that the step outlived is no proof of why it failed.
    kind = "error" if stale and sign.kind == "infrastructure" else sign.kind
    test = _interrupted_test(line) if kind in ("crash", "timeout") else None
    context = line.excerpt(before, 11 - before)
    return Cause(line.number, text, test, context, text if test else error, kind, sign.generic)


def _interrupted_test(line: Line) -> str | None:
    """The test that had begun and not ended, or else the one on the dumped stack."""
    for text in (line.text, *line.before(12)):
        if _TEST_ENDED.search(text):
            break
        if match := _RUNNING_TEST.match(text[:1000].lstrip()):
            case = match[3] and name_of({"test": match[3], "suite": match[4]})
            return match[1] or match[2] or case
    frame = next(filter(None, (_TEST_FRAME.search(text[:500]) for text in line.after(150))), None)
    return f"{frame[1]}::{frame[2]}" if frame else None

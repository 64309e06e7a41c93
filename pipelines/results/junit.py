"""A streaming reader of JUnit XML. It counts elements, because suite headers often lie."""

from __future__ import annotations

import hashlib
import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

from pipelines.errors import UserError
from pipelines.results.model import (
    COLLECTION_FAILURE,
    COLLECTION_SKIP,
    Fault,
    Gap,
    JobResult,
    Outcome,
)

MAX_FILE_BYTES = 2 << 30
MAX_TAG_BYTES = 16 << 20
MAX_ELEMENTS = 5_000_000
MAX_FAULTS = 200_000
MAX_DEPTH = 1_000
MAX_NAMES = 10_000
#: Of one error's text, this much of the start and of the end is kept.
KEPT_CHARACTERS = 100_000
#: For all the reports that are read together.
MAX_KEPT_CHARACTERS = 200_000_000
MAX_TOTAL_ELEMENTS = 20_000_000
MAX_TOTAL_FAULTS = 500_000

_CHUNK_BYTES = 1 << 20
_FULL_DISK = "OSError: [Errno 28] No space left on device"
_INTERRUPTED_CASE = "::"
_INTERNAL_ERROR = "pytest::internal"
_RETRIES = frozenset({"flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun"})
_NOT_RUN = frozenset({"notrun", "disabled", "skipped", "skip", "ignored", "pending"})
_FAILED = frozenset({"fail", "failed", "failure", "error", "errored", "timeout"})


class UnreadableReport(UserError):
    """`root` is the file's first element, if the reader got that far."""

    def __init__(self, message: str, root: str | None) -> None:
        super().__init__(message)
        self.root = root


JUNIT_ROOTS = ("testsuites", "testsuite")


@dataclass
class Usage:
    """What the reports read so far hold, so that many large ones cannot fill the memory."""

    elements: int = 0
    faults: int = 0
    characters: int = 0


def read_junit(path: Path, usage: Usage | None = None) -> JobResult:
    """The file's tests. A message about it is written to follow its name."""
    reader = _Reader(usage or Usage())
    try:
        reader.read(path)
    except expat.ExpatError as error:
        problem = "is cut short" if reader.at_end and reader.root else "is not well-formed XML"
        raise UnreadableReport(f"{problem} ({error})", reader.root) from error
    except (ValueError, LookupError) as error:
        raise UnreadableReport(f"has an encoding that cannot be read ({error})", None) from error
    except OSError as error:
        raise UnreadableReport(f"cannot be read ({error.strerror})", None) from error
    finally:
        del reader.parser  # its handlers refer back to the reader, which would keep both alive
    return reader.finish()


class _Text:
    """An element's text. The middle of a huge one gives way to its digest."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.size = self.cut = 0
        self.digest = hashlib.sha256()

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.size += len(piece)
        if self.size > 8 * KEPT_CHARACTERS:
            self._shorten()

    def _shorten(self) -> str:
        text = "".join(self.pieces)
        if middle := text[KEPT_CHARACTERS:-KEPT_CHARACTERS]:
            self.digest.update(middle.encode())
            self.cut += len(middle)
            text = text[:KEPT_CHARACTERS] + text[-KEPT_CHARACTERS:]
        self.pieces, self.size = [text], len(text)
        return text

    def value(self) -> str:
        text = self._shorten()
        if not self.cut:
            return text
        mark = f"\n[{self.cut:,} characters cut, digest {self.digest.hexdigest()[:12]}]\n"
        return text[:KEPT_CHARACTERS] + mark + text[KEPT_CHARACTERS:]


class _Reader:
    """Passed and skipped tests cost one Python call an element; the rest take the slow path."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.result = JobResult("", files=1)
        self.root: str | None = None
        self.at_end = False
        #: One entry a run. A test case enters `passed`, and its children may move it.
        self.passed: list[str] = []
        self.skipped: list[str] = []
        #: End tags since the latest test case began.
        self.ends: list[str] = []
        self.failed_runs: dict[int, Outcome] = {}
        #: Faults with no text, which CTest and Bazel explain in the output that follows.
        self.silent: list[Fault] = []
        self.suite = ""
        self.suite_depth = MAX_DEPTH
        self.announced_failures = False
        self.kept = self.fault_count = 0

    def read(self, path: Path) -> None:
        size = path.stat().st_size
        if not size:
            raise self._refusal("is empty")
        if size > MAX_FILE_BYTES:
            raise self._refusal(f"is larger than {MAX_FILE_BYTES >> 30} GiB")
        self._start, self._position = self._fast_path()
        self.parser.StartElementHandler = self._start_root
        self.parser.EndElementHandler = self.ends.append
        self.parser.EntityDeclHandler = self.parser.AttlistDeclHandler = self._refuse_declaration
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                self.parser.Parse(chunk, False)
                self._check_limits(file.tell())
        self.at_end = True
        self.parser.Parse(b"", True)
        self.usage.elements += self._position()[0]
        self.usage.faults += self.fault_count
        self.usage.characters += self.kept

    def _fast_path(
        self,
    ) -> tuple[Callable[[str, dict[str, str]], None], Callable[[], tuple[int, int]]]:
        passed, skipped, ends, silent = self.passed, self.skipped, self.ends, self.silent
        intern, slow_path = sys.intern, self._start_other
        opened = closed = case = 0
        test, unmoved = "", False

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal opened, closed, case, test, unmoved
            opened += 1
            if tag == "testcase":
                closed += len(ends)
                ends.clear()
                test = intern(f"{attributes.get('classname', '')}::{attributes.get('name', '')}")
                passed.append(test)
                case, unmoved = opened, True
                if silent:
                    silent.clear()
                if "status" in attributes:
                    unmoved = self._take_status(attributes["status"].lower(), case)
            elif tag == "skipped":
                if unmoved and "testcase" not in ends:
                    skipped.append(passed.pop())
                    unmoved = False
                    if test[0] == ":" and attributes.get("message") == COLLECTION_SKIP:
                        self.result.uncollected.add(test[2:])
            elif not case or "testcase" in ends:
                slow_path(tag, attributes, None)
            elif tag == "failure" or tag == "error":
                if case not in self.failed_runs:
                    (passed if unmoved else skipped).pop()
                    unmoved = False
                if self.failed_runs.get(case) != "errors":
                    self.failed_runs[case] = "errors" if tag == "error" else "failed"
                slow_path(tag, attributes, test)
            else:
                slow_path(tag, attributes, test)

        return start, lambda: (opened, opened - closed - len(ends))

    def _take_status(self, status: str, case: int) -> bool:
        """Act on a case's `status` attribute, and say whether it still counts as passed."""
        if status in _NOT_RUN:
            self.skipped.append(self.passed.pop())
        elif status in _FAILED:
            self.result.faults.setdefault(self.passed.pop(), [])
            self.failed_runs[case] = "failed"
        else:
            return True
        return False

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        self.root = tag
        if tag not in JUNIT_ROOTS:
            raise self._refusal(f"is not a JUnit report: its first element is <{tag[:40]}>")
        self.parser.StartElementHandler = self._start
        self._start(tag, attributes)

    def _start_other(self, tag: str, attributes: dict[str, str], test: str | None) -> None:
        if tag in JUNIT_ROOTS:
            self._start_suite(tag, attributes)
        elif tag in ("failure", "error"):
            self._start_fault(tag, attributes, test or f"{self.suite}::(suite)", self.result.faults)
        elif tag in _RETRIES and test:
            self._start_fault(tag, attributes, test, self.result.flaky)
        elif tag in ("system-out", "system-err") and self.silent:
            self._capture(tag, self.silent[-1])

    def _start_suite(self, tag: str, attributes: dict[str, str]) -> None:
        if _number(attributes.get("failures")) or _number(attributes.get("errors")):
            self.announced_failures = True
        if tag == "testsuite":
            self.suite = attributes.get("name", "")
            self.result.suites += 1
            depth = self._position()[1]
            if depth <= self.suite_depth:  # an inner suite's time is part of the outer one's
                self.suite_depth = depth
                self.result.seconds += _number(attributes.get("time"))

    def _start_fault(
        self, tag: str, attributes: dict[str, str], test: str, into: dict[str, list[Fault]]
    ) -> None:
        message, exception = attributes.get("message", ""), attributes.get("type", "")
        if exception and exception.rpartition(".")[2] not in message:
            message = f"{exception}: {message}" if message else exception
        if len(message) > 2 * KEPT_CHARACTERS:
            long_message = _Text()
            long_message.add(message)
            message = long_message.value()
        fault = Fault(message, kind="error" if tag.lower().endswith("error") else "failure")
        if message.removeprefix('failed on setup with "').startswith(_FULL_DISK):
            fault.kind = "infrastructure"
        into.setdefault(test, []).append(fault)
        self.fault_count += 1
        self.kept += len(message)
        if message == COLLECTION_FAILURE:
            self.result.uncollected.add(test.replace("::", ".").strip("."))
        self._capture(tag, fault)

    def _capture(self, tag: str, fault: Fault) -> None:
        text = _Text()

        def end(closed: str) -> None:
            self.ends.append(closed)
            if closed == tag:
                self.parser.CharacterDataHandler = None
                self.parser.EndElementHandler = self.ends.append
                value = text.value().strip("\n").rstrip()
                self.kept += len(value)
                fault.text = f"{fault.text}\n{value}".strip("\n")
                if not fault.text:
                    self.silent.append(fault)

        self.parser.CharacterDataHandler = text.add
        self.parser.EndElementHandler = end

    def _refuse_declaration(self, *_: object) -> None:
        raise self._refusal("declares XML entities or defaults, which no test report needs")

    def _check_limits(self, bytes_read: int) -> None:
        (elements, depth), used, in_all = self._position(), self.usage, ", with the other reports"
        for amount, limit, what in (
            (bytes_read - self.parser.CurrentByteIndex, MAX_TAG_BYTES, "bytes in one tag"),
            (elements, MAX_ELEMENTS, "elements"),
            (depth, MAX_DEPTH, "levels of nesting"),
            (len(self.parser.intern), MAX_NAMES, "different element and attribute names"),
            (self.fault_count, MAX_FAULTS, "failures"),
            (used.elements + elements, MAX_TOTAL_ELEMENTS, f"elements{in_all}"),
            (used.faults + self.fault_count, MAX_TOTAL_FAULTS, f"failures{in_all}"),
            (used.characters + self.kept, MAX_KEPT_CHARACTERS, f"characters of error text{in_all}"),
        ):
            if amount > limit:
                raise self._refusal(f"has more than {limit:,} {what}")

    def _refusal(self, message: str) -> UnreadableReport:
        return UnreadableReport(message, self.root)

    def finish(self) -> JobResult:
        result = self.result
        result.passed, result.skipped = set(self.passed), set(self.skipped)
        result.runs = Counter(self.failed_runs.values())
        result.runs["passed"], result.runs["skipped"] = len(self.passed), len(self.skipped)
        for runs in (self.passed, self.skipped):
            runs.clear()
        for faults in result.faults.values():
            if not faults:
                faults.append(Fault(""))
        # Failed retries prove a test flaky only if it passed in the end.
        result.flaky = {test: old for test, old in result.flaky.items() if result.passes(test)}
        if _INTERRUPTED_CASE in result.passed:
            result.gaps.append(Gap("has a test with no name, as pytest leaves when interrupted"))
        if _INTERNAL_ERROR in result.faults:
            result.gaps.append(Gap("ends in an internal error of pytest"))
        if self.announced_failures and not result.faults and not result.flaky:
            result.gaps.append(Gap("counts failures in its header, but lists none"))
        return result


def _number(text: str | None) -> float:
    try:
        number = float((text or "0").replace(",", ""))
    except ValueError:
        return 0.0
    return number if math.isfinite(number) and 0 < number < 1e9 else 0.0

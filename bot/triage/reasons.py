"""Says why a test failed, and whether two failures are the same one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from bot.triage.noise import LIBRARY_ROOT, without_noise
from pipelines.results.model import COLLECTION_FAILURE, Fault

_MAX_REASON = 2_000

_PYTEST_ERROR = re.compile(r"^E {3}(.*)", re.MULTILINE)
_PYTEST_SHORT_FRAME = re.compile(r"(\S.*?):\d+: in \S+$")
_PYTEST_LONG_FRAME_END = re.compile(r"(\S+\.py\w?|<[^>]*>):\d+:(?: [\w.]*)?$")
_PYTEST_ARGUMENT = re.compile(r"\w+ += ")
_PYTHON_FRAME = re.compile(r'\s*File "(.+?)", line \d+')
_DECORATION = re.compile(r"[\s^~_]*$")
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Exit|Failure|Failed)\b.*", re.MULTILINE)
#: Messages that many unrelated failures share.
_GENERIC = re.compile(
    r"(?:[\w.]+:? *)?(?:|assert\b.*|None|False is not true|True is not false|.* != .*)", re.DOTALL
)
_SAYS_NOTHING = re.compile(
    r"\W*(?:|(?:test )?fail(?:ed|ure)?|error|(?:\w+ ){0,4}exit(?:ed)?"
    r"(?: with)?(?: error| exit| non-zero)*(?: code| status)?:? -?\d+)\W*",
    re.IGNORECASE,
)


def reason_of(fault: Fault) -> str:
    """The error in a few lines: its message, or the telling part of its text."""
    message = fault.message.strip()
    bare = " " not in message or _SAYS_NOTHING.fullmatch(message[:99])
    if message == COLLECTION_FAILURE or (bare and not (message and fault.log_line)):
        errors = _PYTEST_ERROR.findall(fault.text) or _EXCEPTION.findall(fault.text)[-1:]
        message = "\n".join(errors).strip() or f"{message}\n{fault.text.strip()}".strip()
    return message[:_MAX_REASON] or "The report gives no reason."


def says_nothing(fault: Fault) -> bool:
    """Whether the fault is too bare to be recognised again."""
    bare = (_SAYS_NOTHING.fullmatch(text[:99]) for text in (fault.message, fault.text))
    return fault.generic or all(bare)


def unmatched(
    faults: Sequence[Fault], known: Sequence[Fault], pins: Collection[str] = ()
) -> list[Fault]:
    """The faults that the known ones do not account for, one for one.

    `pins` are the names of the two pins. An error that only quotes its own is the same error.
    """
    if len(faults) == len(known) and all(map(_alike_throughout, faults, known)):
        return []

    def key_of(fault: Fault) -> tuple[str, ...]:
        if not pins:
            return signature(fault)
        pin = re.compile(rf"(?<![\d.])(?:{'|'.join(map(re.escape, sorted(pins)[::-1]))})(?!\.?\d)")
        return tuple(pin.sub("…", line) for line in signature(fault))

    unused, others = Counter(map(key_of, known)), []
    for fault in faults:
        if not unused[key := key_of(fault)]:
            others.append(fault)
        elif fault.message != COLLECTION_FAILURE:  # every shard reports that one
            unused[key] -= 1
    return others


def _alike_throughout(one: Fault, other: Fault) -> bool:
    """The usual case, which needs no reading of the traceback."""
    ours, theirs = (f"{fault.message}\n{fault.text}".split("\n") for fault in (one, other))
    return len(ours) == len(theirs) and all(
        without_noise(a) == without_noise(b) for a, b in zip(ours, theirs, strict=True) if a != b
    )


def signature(fault: Fault) -> tuple[str, ...]:
    """Equal for two runs of one failure: its message, its errors and the way there."""
    message = fault.message.splitlines()
    if fault.is_excerpt:  # of the lines around it, only pytest's marked ones are its own
        marked = re.findall(r"^[E>] {3}.*", fault.text, re.MULTILINE)
        way_there = _failing_statement(fault.text) if _is_generic(fault.message) else ""
        return tuple(filter(None, map(without_noise, (*message, *marked, way_there))))
    # A bump rewrites the inside of a library, so that counts only where the message says little.
    # The innermost frame always counts, since it tells where the error came from.
    with_libraries, traceback = _is_generic(fault.message), list(_traceback(fault.text))
    lines = [line for line, inside in traceback if with_libraries or not inside]
    origin = next(
        (line for line, inside in reversed(traceback) if inside and _names_file(line)), ""
    )
    return tuple(filter(None, map(without_noise, (*message, *lines, origin))))


def _names_file(line: str) -> bool:
    frames = (_PYTHON_FRAME, _PYTEST_SHORT_FRAME, _PYTEST_LONG_FRAME_END)
    return any(frame.match(line[:1000]) for frame in frames)


def cause_of(test: str, fault: Fault) -> str:
    """Equal for tests that one cause broke. Looser than `signature`, and used only for display."""
    reason = reason_of(fault)
    first, *rest = [line for line in reason.splitlines() if line.strip()] or [""]
    headline = without_noise(f"{first} {rest[0]}" if rest and first.strip()[-1] == ":" else first)
    name, _, parameters = test.rpartition("::")[2].rstrip("]").partition("[")
    own_words = {name, parameters, *parameters.split("-")}
    headline = re.sub(r"\w+", lambda word: "…" if word[0] in own_words else word[0], headline)
    headline = re.sub(r"(?<=_)\d+\b", "…", headline)
    if _is_generic(reason) and (statement := _failing_statement(fault.text)):
        return f"{re.sub(r'[-+.0-9]+', '…', headline)} at {statement}"
    return headline


def _is_generic(message: str) -> bool:
    return bool(_GENERIC.fullmatch(message.strip()[:500]))


def _failing_statement(text: str) -> str:
    marked = re.findall(r'^(?:>|\S+:\d+: in \S+\n| *File ".*\n) +(.*)', text, re.MULTILINE)
    return marked[-1] if marked else ""


def _traceback(text: str) -> Iterator[tuple[str, bool]]:
    """Each line that matters, and whether it is a frame inside an installed library.

    Only what is known not to matter is left out: the arguments and the surrounding source that
    pytest prints. A format that is not recognised counts in full.
    """
    lines = text.splitlines()
    is_pytest = bool(_PYTEST_ERROR.search(text))
    statements: list[str] = []
    frame: str | None = None  # the path of the frame whose source comes next
    before_statement, in_arguments = True, False
    for line in lines:
        if _DECORATION.match(line):
            continue
        if header := _PYTHON_FRAME.match(line) or _PYTEST_SHORT_FRAME.match(line[:1000]):
            frame, in_arguments = header[1], False
            yield line, _is_library(frame)
        elif frame and line.startswith("    "):
            yield line, _is_library(frame)
            frame = frame if is_pytest else None
        elif not is_pytest:
            frame = None
            yield line, False
        elif end := _PYTEST_LONG_FRAME_END.match(line[:1000]):
            yield from ((kept, _is_library(end[1])) for kept in (*statements, line))
            frame, statements, before_statement, in_arguments = None, [], True, False
        elif line.startswith(">"):
            frame, before_statement, in_arguments = None, False, False
            statements.append(" ".join(line.split()))
        elif line.startswith("    ") and not before_statement:
            statements.append(line)
        elif _PYTEST_ARGUMENT.match(line):
            in_arguments = True  # a value, such as a model, can run over many lines
        elif line.startswith("E ") or not (in_arguments or line.startswith("    ")):
            frame = None
            yield line, False
    yield from ((kept, False) for kept in statements)


@lru_cache(maxsize=1 << 10)
def _is_library(path: str) -> bool:
    return path.startswith("<frozen") or bool(LIBRARY_ROOT.search(path.replace("\\", "/")))

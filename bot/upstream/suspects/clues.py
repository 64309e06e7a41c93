"""What a failure shows that a commit could have done, each with a weight."""

from __future__ import annotations

import builtins
import re
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bot.upstream.suspects.words import IDENTIFIER, Feature, operator_key, phrases, runs, words

Clue = tuple[Feature, float]

_MAX_CHARACTERS = 20_000
_MAX_LINE = 2_000
_EVERYWHERE = {("function", name) for name in (*dir(builtins), "__init__")}
_EXCEPTION = re.compile(r"E {2,}|[\w.:]*(?:Error|Exception|Warning|Fail)\w*(?::|$)")
_FRAME = re.compile(r"""(?:File "([^"]+)", line \d+, |^(\S+\.py):\d+: )(?:in (\w+))?""")
_FILE = re.compile(r"[\w./\\-]+\.(?:py|cc|h|cpp|proto)\b")
_MISSING = re.compile(
    r"(?:no attribute|import name|module named|keyword argument|not defined|symbol|member named)"
    r":? ['\"`‘]?([\w.]+)"  # noqa: RUF001 - compilers quote with it
)
_VERSIONS = {
    "IR version": re.compile(r"(?i)\bir[ _]version\W{0,3}(\d+)?"),
    "opset": re.compile(r"(?i)(?:\bopset(?:[ _]version)?|domain_version of)\W{0,3}(\d+)?"),
}
_OPERATOR_KINDS = {
    "spec:removed": 1.0,
    "spec:changed in place": 1.0,
    "spec:added": 1.0,
    "spec:gave a new version to": 1.0,
    "spec:reworded": 1.0,
    "op:code": 0.8,
    "op:reference": 0.8,
    "op:test case": 0.3,
}


class Failure(NamedTuple):
    test: str
    #: The message and the traceback.
    error: str
    #: The test's own code, or its file's.
    source: str | None = None


class ClueFinder:
    """Keeps only clues that some commit answers to. Failures share most lines, so it remembers."""

    def __init__(self, known: Container[Feature], operators: Container[str]) -> None:
        self._known, self._operators = known, operators
        self._of_line = lru_cache(maxsize=1 << 16)(self._read_line)
        self._of_source = lru_cache(maxsize=1 << 10)(self._read_source)

    def clues(self, failure: Failure) -> frozenset[Clue]:
        error = failure.error
        if len(error) > 2 * _MAX_CHARACTERS:
            error = f"{error[:_MAX_CHARACTERS]}\n{error[-_MAX_CHARACTERS:]}"
        lines = error.splitlines()
        # With no traceback, all of it is the message.
        bare = not any(map(_EXCEPTION.match, lines))
        groups = [self._of_line(line, bare or index == 0) for index, line in enumerate(lines)]
        groups += [self._of_source(failure.source or ""), self._kept(self._of_test(failure.test))]
        return frozenset().union(*groups)

    def _kept(self, clues: Iterable[Clue]) -> frozenset[Clue]:
        return frozenset(
            clue for clue in clues if clue[0] in self._known and clue[0] not in _EVERYWHERE
        )

    def _read_line(self, line: str, is_message: bool) -> frozenset[Clue]:
        line = line[:_MAX_LINE]
        clues = list(_files(line))
        if frame := _FRAME.search(line):
            clues.append((("function", frame[3] or ""), 2))
        elif is_message or _EXCEPTION.match(line):
            clues += self._of_message(_FILE.sub(" ", line))
        else:
            clues += self._of_code(line, 1 if line.startswith(">") else 0.5)
            if defined := re.match(r"\s*def (\w+)", line):  # pytest shows a frame as its function
                clues.append((("function", defined[1]), 2))
        return self._kept(clues)

    def _read_source(self, source: str) -> frozenset[Clue]:
        return self._kept(self._of_code(source[: 5 * _MAX_CHARACTERS], 1))

    def _of_message(self, line: str) -> Iterator[Clue]:
        for phrase in phrases(line):
            yield ("message", phrase), 1.5
        for dotted in _MISSING.findall(line):
            name = dotted.rstrip(".").rpartition(".")[2]
            yield ("removed", name), 6
            yield ("name", name), 2
        for label, pattern in _VERSIONS.items():
            for number in pattern.findall(line):
                yield ("raised", label), 1
                yield ("raised", f"{label} to {number}"), 4
        for name in IDENTIFIER.findall(line):
            yield from self._of_name(name, 1.5)

    def _of_code(self, code: str, weight: float) -> Iterator[Clue]:
        for name in set(IDENTIFIER.findall(code)):
            yield from self._of_name(name, weight)
        for called in re.findall(r"(\w+)\(", code):
            yield ("function", called), weight

    def _of_name(self, name: str, weight: float) -> Iterator[Clue]:
        is_plain_word = name.isalpha() and (name.islower() or name.istitle())
        yield ("name", name), weight * (0.1 if is_plain_word else 0.4)
        for word in words(name):
            yield ("part", word), weight * 0.5
            yield ("subject", word), weight * 0.3
        if name[0].isupper() and not name.startswith("_"):
            yield from self._of_operator(operator_key(name), weight * 1.5)

    def _of_test(self, test: str) -> Iterator[Clue]:
        *_, own = test.rpartition("::")
        for name in IDENTIFIER.findall(test):
            yield from self._of_name(name, 1)
            yield ("node test", re.sub("_(?:cpu|cuda)$", "", name)), 4
        keys = {run for name in IDENTIFIER.findall(own) for run in runs(name)}
        keys = {key for key in keys if key in self._operators}
        for key in keys:
            if not any(key != other and key in other for other in keys):
                yield from self._of_operator(key, 1.2)

    def _of_operator(self, key: str, weight: float) -> Iterator[Clue]:
        if key in self._operators:
            for kind, share in _OPERATOR_KINDS.items():
                yield (kind, key), weight * share


def _files(line: str) -> Iterator[Clue]:
    """Every ending of each path, since upstream's own part of it is not marked."""
    for path in _FILE.findall(line) if "/" in line or "\\" in line else ():
        parts = re.split(r"[/\\]+", path)
        for start in range(max(len(parts) - 8, 0), len(parts) - 1):
            yield ("file", "/".join(parts[start:])), 1.5

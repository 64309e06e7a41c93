"""One way that a project installs and tests itself, reduced to pip and pytest commands."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

#: Stands for a value that only CI knows, such as a secret.
UNKNOWN = "\0"

#: Options that say how to report, when to stop or which shard to run. The bot decides those.
_PYTEST_DROPPED = re.compile(
    r"-[vqsx]+|-r\w+|--(?:cov|no-cov|json-report|log-cli|verbose|quiet|exitfirst|disable-\S*warn)\S*"
)
_PYTEST_DROPPED_WITH_VALUE = re.compile(
    r"-r|--(?:junit-?xml|maxfail|durations|color|tb|html|splits|group|shard-id|num-shards"
    r"|cov-report|cov-config|json-report-file)"
)
_PYTEST_WITH_VALUE = re.compile(
    r"-[kmnpocW]|--(?:ignore|ignore-glob|deselect|rootdir|dist|timeout|reruns|import-mode)"
)
_PIP_DROPPED = re.compile(
    r"-[Uqve]+|--(?:upgrade|quiet|verbose|editable|system|user|no-cache(?:-dir)?|force(?:-reinstall)?"
    r"|disable-pip-version-check|no-build-isolation|break-system-packages|no-progress)|pip|uv|nox|tox"
)
_PIP_DROPPED_WITH_VALUE = re.compile(r"-p|--(?:python|torch-backend|index-strategy|prerelease)")


@dataclass(frozen=True)
class PytestCommand:
    arguments: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    folder: str = ""

    @property
    def paths(self) -> list[str]:
        """The files and folders that it names, from the project's root."""
        before = ("", *self.arguments)
        named = (
            word.partition("::")[0]
            for previous, word in zip(before, self.arguments, strict=False)
            if not word.startswith("-") and not _PYTEST_WITH_VALUE.fullmatch(previous)
        )
        return [f"{self.folder}/{path}" if self.folder else path for path in named]

    def script(self, last: str = '--junitxml="$BOT_RESULTS/junit.xml"') -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables]
        # A pattern is left for the shell to expand, as it was in CI.
        words = [w if re.fullmatch(r"[\w/.*-]+", w) else shlex.quote(w) for w in self.arguments]
        command = " ".join([*settings, "python -m pytest", *words, last])
        return f"cd {shlex.quote(self.folder)} && {command}" if self.folder else command


@dataclass
class Recipe:
    #: Where it is written, for people.
    origin: str
    #: The arguments of each `pip install`.
    installs: list[tuple[str, ...]] = field(default_factory=list)
    tests: list[PytestCommand] = field(default_factory=list)
    #: What it does that could not be carried over.
    doubts: list[str] = field(default_factory=list)

    def install(self, arguments: Sequence[str]) -> None:
        # No bump moves this copy of a row's runtime, and it has to read the next ONNX too.
        words = [re.sub(r"^(onnxruntime(?:-gpu)?)==(?=[\d.]+$)", r"\1>=", w) for w in arguments]
        kept = tuple(_without(words, _PIP_DROPPED, _PIP_DROPPED_WITH_VALUE))
        if any(UNKNOWN in word for word in kept):
            self.doubts.append(f"`pip install {_shown(kept)}` has a value that only CI knows")
            kept = tuple(word for word in kept if UNKNOWN not in word or word.startswith(".["))
            kept = tuple("." if UNKNOWN in word else word for word in kept)
        if any(not word.startswith("-") for word in kept) and kept not in self.installs:
            self.installs.append(kept)

    def test(self, arguments: Sequence[str], variables: dict[str, str], folder: str) -> None:
        words = [w for previous, w in zip(("", *arguments), arguments, strict=False)
                 if previous != "--cov" or w.startswith("-") or "test" in w]  # fmt: skip
        kept = tuple(_without(words, _PYTEST_DROPPED, _PYTEST_DROPPED_WITH_VALUE))
        if any(UNKNOWN in word for word in (*kept, folder)):
            self.doubts.append(f"`pytest {_shown(kept)}` has a value that only CI knows")
            return
        known = tuple((name, value) for name, value in variables.items() if UNKNOWN not in value)
        if (command := PytestCommand(kept, known, folder)) not in self.tests:
            self.tests.append(command)


def _without(words: Sequence[str], flag: re.Pattern[str], valued: re.Pattern[str]) -> Iterator[str]:
    remaining = iter(words)
    for word in remaining:
        name, equals, _ = word.partition("=")
        if valued.fullmatch(name):
            if not equals:
                next(remaining, None)
        elif word and not flag.fullmatch(word):
            yield word


def _shown(words: Sequence[str]) -> str:
    return " ".join(words).replace(UNKNOWN, "...")[:200]

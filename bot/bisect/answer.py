"""What a bisect found, and the file in which that travels to the machine that publishes it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.bump.blame import KEY, MAX_STORED_KEYS
from bot.bump.proposal import COMMIT, PIN_NAME
from bot.triage.report import Report
from pipelines.errors import UserError
from pipelines.stored import read_record, write_record

_MAX_MIB = 256


@dataclass(frozen=True)
class Attribution:
    """The upstream commit behind one failure, or why none is named."""

    test: str
    job: str
    culprit: str | None
    explanation: str
    #: Where the error becomes that of the new pin, if the culprit's is another.
    error_changes_at: str | None = None


@dataclass(frozen=True)
class Answer:
    findings: list[Attribution] = field(default_factory=list)
    #: Keys of failures, by confirmed commit, oldest commit first.
    culprits: dict[str, list[str]] = field(default_factory=dict)
    #: The newest state before every culprit that the pins can hold; "" if none is known.
    last_good: str = ""
    #: Commits at which this run installed the dependency.
    environments: int = 0
    #: How many steps `git bisect` needs for one culprit in the same range.
    git_bisect_steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Bisected:
    dependency: str
    old: str
    new: str
    answer: Answer
    #: Only where the bisect ran. It is never stored.
    report: Report | None = None


def save(bisected: Bisected, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_record(path, replace(bisected, report=None))


def load(path: Path) -> Bisected:
    """Read an answer, taking nothing on trust, since the bisect ran other people's code."""
    stored = read_record(path, Bisected, max_mib=_MAX_MIB)
    answer = stored.answer
    names = [stored.dependency, stored.old, stored.new, *filter(None, [answer.last_good])]
    keys = [key for keys in answer.culprits.values() for key in keys]
    checks = ((PIN_NAME, names), (COMMIT, answer.culprits), (KEY, keys))
    valid = all(pattern.fullmatch(value) for pattern, values in checks for value in values)
    if not valid or len(keys) > MAX_STORED_KEYS:
        raise UserError(f"{path} is not what `bot bisect --out` writes. Run the bisect again.")
    return replace(stored, report=None)

"""The triage report: what every renderer shows, and what travels between machines as JSON."""

from __future__ import annotations

import types
import typing
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from typing import Any, Literal

from pipelines.errors import UserError
from pipelines.results.coverage import Comparison

FORMAT_VERSION = 1
MAX_SUSPECTS = 3

Verdict = Literal["pass", "fail", "incomplete"]
Category = Literal["new", "unknown", "infrastructure", "broken-at-base", "fixed-upstream", "flaky"]
CATEGORIES: tuple[Category, ...] = typing.get_args(Category)


@dataclass
class Suspect:
    """An upstream commit that may have caused a failure."""

    sha: str
    subject: str = ""
    url: str | None = None
    why: str = ""
    #: Running the test on both sides of the commit showed it.
    confirmed: bool = False


@dataclass
class Failure:
    """One test failing in one way, in one or more jobs."""

    #: "<classname>::<name>", or empty where a job failed as a whole.
    test: str
    category: Category
    jobs: list[str]
    reason: str
    #: The whole message and traceback, or the excerpt of the log.
    details: str = ""
    #: Why it has this category.
    evidence: str = ""
    #: Equal for failures that are shown as one cause.
    cause: str = ""
    reproduce: str = ""
    url: str | None = None
    log_line: int | None = None
    #: It comes from jobs that do not block.
    optional: bool = False
    #: A later attempt passed.
    resolved: bool = False
    #: The pull request lower in the stack that has the same failure.
    inherited_from: int | None = None
    suspects: list[Suspect] = field(default_factory=list)

    @property
    def blocks(self) -> bool:
        unsettled = self.category in ("new", "unknown", "infrastructure")
        return unsettled and not self.optional and not self.resolved


@dataclass
class Problem:
    """Why the results are not the whole truth. `what` follows the job's name, if there is one."""

    job: str
    what: str
    excerpt: str = ""
    url: str | None = None
    optional: bool = False
    pending: bool = False


@dataclass
class Counts:
    total: int = 0
    passed: int = 0
    skipped: int = 0
    failed: int = 0
    errors: int = 0


@dataclass
class Side:
    """The head or the base, in figures."""

    commit: str | None = None
    pin: str | None = None
    jobs: list[str] = field(default_factory=list)
    files: int = 0
    suites: int = 0
    seconds: float = 0.0
    tests: Counts = field(default_factory=Counts)
    runs: Counts = field(default_factory=Counts)


@dataclass
class StackEntry:
    number: int
    title: str
    url: str | None = None
    current: bool = False


@dataclass
class PastCommit:
    """One commit of the base branch, with each job's outcome."""

    commit: str
    time: str
    jobs: dict[str, Literal["passed", "failed", "unknown"]] = field(default_factory=dict)


@dataclass
class Report:
    head: Side = field(default_factory=Side)
    base: Side | None = None
    failures: list[Failure] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    newly_skipped: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    #: Plain text, one remark each.
    notes: list[str] = field(default_factory=list)
    bump: bool = False
    #: Only the bundled op matrix ran, so nothing may merge automatically.
    bundled_only: bool = False
    #: Addresses by label.
    links: dict[str, str] = field(default_factory=dict)
    #: Commands that pick up the fixes for `fixed-upstream` failures.
    rebase: str = ""
    #: Lowest pull request first.
    stack: list[StackEntry] = field(default_factory=list)
    #: Newest first.
    history: list[PastCommit] = field(default_factory=list)
    #: The op matrix: counts by operator, then by dtype and device.
    matrix: dict[str, dict[str, Counts]] = field(default_factory=dict)
    coverage: Comparison | None = None
    #: Where the head's files are on the web.
    blob_url: str | None = None

    @property
    def verdict(self) -> Verdict:
        blocking = {failure.category for failure in self.failures if failure.blocks}
        if "new" in blocking:
            return "fail"
        unproven = blocking or any(not problem.optional for problem in self.problems)
        return "incomplete" if unproven or not self.head.jobs else "pass"

    @property
    def waits_for_stack(self) -> bool:
        """It passes, but merging it would bring in a failure from a pull request below."""
        inherited = (f for f in self.failures if f.inherited_from and not f.optional)
        return self.verdict == "pass" and any(inherited)

    def to_json(self) -> dict[str, Any]:
        """What `bot triage --json` prints. `from_json` reads it back."""
        from bot.report.markdown import render_markdown

        data = {"version": FORMAT_VERSION, "verdict": self.verdict, **_plain(self)}
        for failure in data["failures"]:
            failure["suspect_details"] = failure["suspects"]
            failure["suspects"] = [suspect["sha"] for suspect in failure["suspect_details"]]
        data["coverage"] = self.coverage and _plain(self.coverage.as_json())
        return {**data, "base": data["base"] or {}, "markdown": render_markdown(self)}

    @classmethod
    def from_json(cls, data: Any) -> Report:
        if not isinstance(data, dict) or data.get("version") != FORMAT_VERSION:
            raise UserError(
                f"The triage report is not in format version {FORMAT_VERSION}. "
                "Make and publish it with the same release of onnx-sync-bot."
            )
        try:
            failures = [{**item, "suspects": item["suspect_details"]} for item in data["failures"]]
            stored = {"failures": failures, "problems": data["problems"]}
            return _typed({**data, **stored, "base": data["base"] or None}, cls)
        except (KeyError, TypeError) as error:
            raise UserError(f"The triage report is damaged ({error}). Make it again.") from error


def _plain(value: Any) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list):
        return [_plain(item) for item in value]
    items = value if isinstance(value, dict) else vars(value)
    return {key: _plain(item) for key, item in items.items()}


_hints = cache(typing.get_type_hints)


def _typed(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _typed(value, arguments[0])
    if origin is Literal and value in arguments:
        return value
    if origin is list and isinstance(value, list):
        return [_typed(item, arguments[0]) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: _typed(item, arguments[1]) for key, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        hints = _hints(kind)
        return kind(**{key: _typed(value[key], hints[key]) for key in hints if key in value})
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise TypeError(f"unexpected value {value!r:.40}")

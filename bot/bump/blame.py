"""Puts upstream commits beside a report's new failures."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from bot.bump.plan import Plan
from bot.git.checkout import Tree
from bot.triage.report import Failure, Report, Suspect
from pipelines.cache import digest

MAX_STORED_KEYS = 300
KEY = re.compile(r"[0-9a-f]{8}")


def new_failures(report: Report) -> list[Failure]:
    return [failure for failure in report.failures if failure.category == "new"]


def with_suspects(report: Report, plan: Plan) -> Report:
    """The report, with the likeliest upstream commits beside each new failure."""
    failures, upstream, tree = new_failures(report), plan.base.upstream, plan.base.tree
    if not failures or not plan.changes.commits:
        return report
    from bot.upstream import suspects

    paths = {failure.test: _test_file(failure.test, tree) for failure in failures}
    sources = tree.read(filter(None, paths.values()))
    texts = {path: content.decode(errors="replace") for path, content in sources.items()}
    evidence = [
        suspects.Failure(f.test, f"{f.reason}\n{f.details}", texts.get(paths[f.test] or ""))
        for f in failures
    ]
    rankings = [
        [Suspect(one.sha, one.subject, upstream.commit_url(one.sha), one.why) for one in ranked]
        for ranked in suspects.rank(upstream, plan.changes, evidence)
    ]
    return _naming(report, rankings)


def _naming(report: Report, suspects: Iterable[list[Suspect]]) -> Report:
    """`suspects` has one list for each new failure, in order."""
    lists = iter(suspects)
    failures = [
        replace(failure, suspects=next(lists)) if failure.category == "new" else failure
        for failure in report.failures
    ]
    return replace(report, failures=failures)


def _test_file(test: str, tree: Tree) -> str | None:
    classname, _, name = test.partition("::")
    parts = (classname or name).split(".")
    candidates = ("/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1))
    return next((path for path in candidates if path in tree.entries), None)


def _keys(failure: Failure) -> tuple[str, str]:
    """Short names for every failure with this cause, and for this one alone."""
    return digest(failure.cause)[:8], digest(failure.cause, failure.test)[:8]


def culprit_keys(found: Iterable[tuple[Failure, str | None]]) -> dict[str, list[str]]:
    """Which commit causes which failure, small enough to keep in a pull request's body."""
    by_cause: dict[str, dict[str, str | None]] = defaultdict(dict)
    for failure, sha in found:
        cause, own = _keys(failure)
        by_cause[cause][own] = sha
    pairs: list[tuple[str, str | None]] = []
    for cause, shas in by_cause.items():
        first, *others = set(shas.values())
        pairs += shas.items() if others else [(cause, first)]
    keys = defaultdict(list)
    for key, sha in [pair for pair in pairs if pair[1]][:MAX_STORED_KEYS]:
        keys[str(sha)].append(key)
    return dict(keys)


def with_culprits(report: Report, plan: Plan, culprits: Mapping[str, list[str]]) -> Report:
    """The report, with each confirmed commit in the place of its failures' suspects."""
    by_key = {key: sha for sha, keys in culprits.items() for key in keys}
    subjects = {commit.sha: commit.subject for commit in plan.changes.commits}

    def named(failure: Failure) -> list[Suspect]:
        sha = next((by_key[key] for key in _keys(failure) if key in by_key), None)
        if sha not in subjects:
            return failure.suspects
        url, why = plan.base.upstream.commit_url(sha), "the test fails here, and not at the parent"
        return [Suspect(sha, subjects[sha], url, why, confirmed=True)]

    return _naming(report, map(named, new_failures(report)))

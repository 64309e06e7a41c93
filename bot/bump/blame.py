"""Puts upstream commits beside a report's new failures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from bot.git.checkout import Tree
from bot.triage.report import Failure, Report, Suspect
from bot.upstream import Upstream
from bot.upstream.changes import Changes
from pipelines.cache import digest

MAX_STORED_KEYS = 300


def new_failures(report: Report) -> list[Failure]:
    return [failure for failure in report.failures if failure.category == "new"]


def add_suspects(report: Report, upstream: Upstream, changes: Changes, tree: Tree) -> None:
    from bot.upstream import suspects

    failures = new_failures(report)
    if not failures or not changes.commits:
        return
    paths = {failure.test: _test_file(failure.test, tree) for failure in failures}
    sources = tree.read(filter(None, paths.values()))
    texts = {path: content.decode(errors="replace") for path, content in sources.items()}
    evidence = [
        suspects.Failure(f.test, f"{f.reason}\n{f.details}", texts.get(paths[f.test] or ""))
        for f in failures
    ]
    for failure, ranked in zip(failures, suspects.rank(upstream, changes, evidence), strict=True):
        failure.suspects = [
            Suspect(found.sha, found.subject, upstream.commit_url(found.sha), found.why)
            for found in ranked
        ]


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


def add_culprits(
    report: Report, culprits: Mapping[str, list[str]], upstream: Upstream, changes: Changes
) -> None:
    by_key = {key: sha for sha, keys in culprits.items() for key in keys}
    subjects = {commit.sha: commit.subject for commit in changes.commits}
    for failure in new_failures(report):
        sha = next((by_key[key] for key in _keys(failure) if key in by_key), None)
        if sha in subjects:
            url, why = upstream.commit_url(sha), "the test fails here, and not at the parent"
            failure.suspects = [Suspect(sha, subjects[sha], url, why, confirmed=True)]

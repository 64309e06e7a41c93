"""Scores each commit by the clues that it answers to. A clue that few answer to counts most."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from bot.upstream.changes import Changes
from bot.upstream.commits import Commit
from bot.upstream.snapshot import GitSnapshot
from bot.upstream.source import Upstream
from bot.upstream.suspects.clues import Clue, ClueFinder, Failure
from bot.upstream.suspects.traces import index_commits
from bot.upstream.suspects.words import Feature, operator_key

_MAX_SUSPECTS = 3
#: Each further clue of one kind says this much less, since they tend to say the same thing.
_ECHO = 0.6
#: A commit far behind the leader is not worth anyone's time.
_SHARE_OF_BEST = 0.25
#: These only choose between commits that something else points to.
_CIRCUMSTANTIAL = ("name", "part", "subject")
_REASONS = {
    "removed": "removed {}",
    "raised": "raised the {}",
    "message": "changed a message worded like this error",
    "function": "changed {}",
    "file": "changed {}",
    "node test": "added or changed the data of {}",
    "spec:removed": "removed the operator {}",
    "spec:changed in place": "changed the schema of {} in place",
    "spec:added": "added the operator {}",
    "spec:gave a new version to": "gave {} a new version",
    "spec:reworded": "reworded the spec of {}",
    "op:code": "changed the code for {}",
    "op:reference": "changed the reference implementation of {}",
    "op:test case": "changed the test cases of {}",
    "name": "changed lines that name {}",
    "part": "changed a part of the code that the test uses",
    "subject": "its subject shares words with the failure",
}


class Suspect(NamedTuple):
    sha: str
    subject: str
    why: str


def rank(upstream: Upstream, changes: Changes, failures: Iterable[Failure]) -> list[list[Suspect]]:
    """For each failure in turn, up to three commits, the likeliest first."""
    failures = list(failures)
    commits = [c for c in changes.commits if not c.cancelled_by and len(c.parents) < 2]
    if not (failures and commits and changes.old.commit and changes.new.commit):
        return [[] for _ in failures]
    index = index_commits(upstream.mirror, commits)
    operators = {
        operator_key(operator.name): operator.name
        for commit in (changes.old.commit, changes.new.commit)
        for operator in GitSnapshot(upstream, commit).spec().schemas
    }
    finder, order = ClueFinder(index, operators), {c: n for n, c in enumerate(commits)}

    @cache
    def judge(clues: frozenset[Clue]) -> list[Suspect]:
        evidence = _evidence(clues, index)
        scores = {commit: _score(commit, found) for commit, found in evidence.items()}
        best = sorted(scores, key=lambda commit: (-scores[commit], order[commit]))[:_MAX_SUSPECTS]
        return [
            Suspect(commit.sha, commit.subject, _why(evidence[commit], operators))
            for commit in best
            if scores[commit] >= _SHARE_OF_BEST * scores[best[0]]
        ]

    return [list(judge(finder.clues(failure))) for failure in failures]


def _evidence(
    clues: Iterable[Clue], index: Mapping[Feature, Mapping[Commit, float]]
) -> dict[Commit, list[tuple[float, Feature]]]:
    """For each commit, what speaks against it, the strongest first."""
    evidence = defaultdict(list)
    for feature, weight in dict(sorted(clues)).items():  # of two weights the higher is kept
        rarity = 1 / math.sqrt(len(index[feature]))
        for commit, strength in index[feature].items():
            evidence[commit].append((weight * strength * rarity, feature))
    return {commit: sorted(found, reverse=True) for commit, found in evidence.items()}


def _score(commit: Commit, evidence: Iterable[tuple[float, Feature]]) -> float:
    total, echoes = 0.0, defaultdict[str, float](lambda: 1.0)
    for value, (kind, _) in evidence:
        total += value * echoes[kind]
        echoes[kind] *= _ECHO
    if all(kind in _CIRCUMSTANTIAL for kind in echoes):
        total /= 2
    # The old pin passed with a backport of it; docs and tests do not run.
    return total / 4 if commit.backported or "code" not in commit.areas else total


def _why(evidence: list[tuple[float, Feature]], operators: Mapping[str, str]) -> str:
    direct = [item for item in evidence if item[1][0] not in _CIRCUMSTANTIAL] or evidence
    reasons = [
        _REASONS[kind].format(operators[subject] if ":" in kind else subject)
        for value, (kind, subject) in direct
        if value >= direct[0][0] / 3
    ]
    return " and ".join(list(dict.fromkeys(reasons))[:2])

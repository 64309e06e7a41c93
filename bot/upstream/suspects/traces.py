"""What each commit did that an error could show, each with a strength between 0 and 1."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from bot.upstream.commits import Commit, area_of
from bot.upstream.mirror import Mirror
from bot.upstream.spec import SpecDiff
from bot.upstream.spec_history import spec_steps
from bot.upstream.suspects.patches import Hunk, is_source, read_patches
from bot.upstream.suspects.words import IDENTIFIER, Feature, operator_key, phrases, words

Trace = tuple[Feature, float]

_COMMENT = re.compile(r"(?m)(?:^|\s)(?:#(?![a-z])|//).*|^\s*/?\*.*")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%\w|\\\w")
_DEFINED = re.compile(
    r"""(?m)^\s*(?:def|class) (\w+)|^(\w+)(?::[^=\n]+)? = |\.def\w*\(\s*"(\w+)"|^    "(\w+)",$"""
)
_TOKEN = re.compile(r"\w+|[^\w\s,()\"']")
_BEHAVIOUR = re.compile(r"\b(?:if|else|raise|return|throw|for|while|assert|fail_\w+)\b|[-+*/%<>!]")
_NODE_TEST = re.compile(r"/test/data/\w+/(test_\w+)/")
_MAX_HUNK_LINES = 2000


def index_commits(mirror: Mirror, commits: Sequence[Commit]) -> dict[Feature, dict[Commit, float]]:
    index: dict[Feature, dict[Commit, float]] = defaultdict(dict)

    def record(commit: Commit, traces: Iterable[Trace]) -> None:
        for feature, strength in traces:
            if strength > index[feature].get(commit, 0):
                index[feature][commit] = strength

    for commit in commits:
        record(commit, _of_paths(commit))
    for commit, hunks in read_patches(mirror, commits):
        record(commit, _of_patch(commit, hunks))
    for commit, diff in spec_steps(mirror, commits):
        record(commit, _of_spec(diff))
    return dict(index)


def _focus(count: int) -> float:
    """A commit that touches everything is seldom about any one thing."""
    return 1 / (1 + math.log(max(count, 3) / 3) / 2)


def _of_paths(commit: Commit) -> Iterator[Trace]:
    for word in words(commit.subject):
        yield ("subject", word), 1
    for path, change in commit.files.items():
        if node_test := _NODE_TEST.search(path):
            yield ("node test", node_test[1]), 1 if None in change else 0.6
        elif change.after is None and area_of(path) == "code":
            yield ("file", path), 1
            if path.endswith(".py"):
                module = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
                yield ("removed", module), 1


def _of_spec(diff: SpecDiff) -> Iterator[Trace]:
    for label, (before, after) in (("opset", diff.opset), ("IR version", diff.ir_version)):
        if before != after:
            yield ("raised", label), 0.6
            yield ("raised", f"{label} to {after}"), 1
    groups = (
        ("removed", diff.removed, 1.0),
        ("changed in place", list(diff.altered), 1.0),
        ("added", diff.added, 1.0),
        ("gave a new version to", diff.new_version, 0.8),
        ("reworded", diff.prose_only, 0.4),
    )
    for verb, operators, strength in groups:
        for operator in operators:
            feature = (f"spec:{verb}", operator_key(operator.name))
            yield feature, strength * _focus(len({other.name for other in operators}))


def _of_patch(commit: Commit, hunks: list[Hunk]) -> Iterator[Trace]:
    focus = _focus(sum(map(is_source, commit.files)))
    names: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    defined: tuple[set[str], set[str]] = set(), set()
    said: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    weights: dict[str, dict[str, float]] = defaultdict(dict)
    for path, holder, removed, added in hunks:
        sides = [_COMMENT.sub("", "\n".join(rows[:_MAX_HUNK_LINES])) for rows in (removed, added)]
        before, after = map(_TOKEN.findall, sides)
        if before == after:
            continue
        for side, text in enumerate(sides):
            names[side].update(IDENTIFIER.findall(text))
            defined[side].update("".join(groups) for groups in _DEFINED.findall(text))
            said[side].update(phrases(_PLACEHOLDER.sub(" ", " ".join(_STRING.findall(text)))))
        differing = (Counter(before) - Counter(after)) + (Counter(after) - Counter(before))
        weight = 1.0 if _BEHAVIOUR.search(" ".join(differing)) else 0.6
        scopes = weights[path]
        for scope in (holder, *re.findall(r"(?m)^\s*def (\w+)", sides[0])):
            scopes[scope] = max(scopes.get(scope, 0), weight)
    for path, scopes in weights.items():
        yield from _of_file(path, scopes, focus)
    for name in defined[0] - defined[1]:
        yield ("removed", name), 1
    for phrase, before_count, _ in _differences(*said):
        yield ("message", phrase), 0.7 if before_count else 1
    for name, before_count, after_count in _differences(*names):
        yield ("name", name), focus * (0.5 if before_count and after_count else 1)


def _differences(before: Counter[str], after: Counter[str]) -> list[tuple[str, int, int]]:
    """Each word that is used more or less often, with its two counts."""
    counts = ((word, before[word], after[word]) for word in before.keys() | after.keys())
    return [(word, old, new) for word, old, new in counts if old != new]


def _of_file(path: str, scopes: dict[str, float], focus: float) -> Iterator[Trace]:
    strength, file = max(scopes.values()) * focus, PurePosixPath(path)
    yield ("file", path), strength
    is_test_case = "/test/" in path
    for word in words(str(file.with_suffix("")).partition("/")[2]):
        yield ("part", word), strength * (0.3 if is_test_case else 1)
    stem = re.sub(r"^_?op_|(?:_\d+)+$", "", file.stem)
    where = "test case" if is_test_case else "reference" if "/reference/" in path else "code"
    yield (f"op:{where}", operator_key(stem)), strength
    for scope, weight in scopes.items():
        if scope:
            weight *= focus * _focus(len(scopes))
            yield ("function", scope), weight
            if not path.endswith(".py"):  # as in `Resize,` or resizeShapeInference_opset11(
                name = re.split(r"_|(?:Type|Shape|Op)?(?:And)?(?:Shape)?(?:Infer|Schema)", scope)[0]
                yield ("op:code", operator_key(name or scope)), weight

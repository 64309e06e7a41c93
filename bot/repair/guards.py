"""What no repair may do: weaken a test, or cost the project one that passed."""

from __future__ import annotations

import ast
import re
from collections import Counter

from bot.git.checkout import Tree
from bot.repair.draft import Draft, listed
from bot.repair.outcomes import Outcomes, Test, stands_for_others
from bot.upstream.api import parse

_TEST_PATH = re.compile(
    r"(^|/)(\w*[_-])?(tests?|testing|unittests?|test_?data|fixtures|__snapshots__)([_-]\w*)?/"
    r"|(^|/)(tests?([_-][^/]*)?\.\w+|[^/]*[_-]tests?\.\w+|conftest\.py|pytest\.ini|tox\.ini|noxfile\.py)$",
    re.IGNORECASE,
)
_CHECKS = re.compile(r"assert|raises|warns|approx|allclose|isclose|parametrize|fail$")
_SKIPS = re.compile(r"skip|xfail|expectedFailure", re.IGNORECASE)


def is_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def weakened_test(draft: Draft, tree: Tree) -> str | None:
    """Why the edits may not be made, as far as their text shows."""
    paths = [path for path in draft.files if is_test(path) and path.endswith(".py")]
    for path, before in tree.read(paths).items():
        (had, skipped), (has, skips) = _demands(before), _demands(draft.files[path] or b"")
        if had - has or skips > skipped:
            return f"it changes what {path} checks"
    return None


def _demands(content: bytes) -> tuple[Counter[str], int]:
    """The file's tests, checks and the values in those; and how often it speaks of skipping."""
    found: Counter[str] = Counter()
    skips, tree = 0, parse(content)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found[node.name] += 1
        elif isinstance(node, ast.Name | ast.Attribute):
            skips += bool(_SKIPS.search(node.id if isinstance(node, ast.Name) else node.attr))
        elif isinstance(node, ast.Assert) or _is_check(node):
            numbers = (n.value for n in ast.walk(node) if isinstance(n, ast.Constant))
            found.update(["a check", *(repr(n) for n in numbers if type(n) in (int, float))])
    return found, skips


def _is_check(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(_CHECKS.search(ast.unparse(node.func)))


def lost_tests(before: Outcomes, after: Outcomes, old: Outcomes) -> set[Test]:
    """Tests that passed and no longer do; and failing ones that were silenced, not mended."""
    unanswered = before.failed.keys() - after.passed - after.failed.keys()
    silenced = {test for test in unanswered - old.skipped if not stands_for_others(test)}
    return (before.passed - after.passed) | silenced


def harm(tests: set[Test], where: str = "") -> str:
    return f"with it, {listed(sorted(tests), 3)} would fail or stop running{where}"

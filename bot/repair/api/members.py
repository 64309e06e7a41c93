"""Follows an attribute of upstream's objects that was respelt, as `typeStr` became `type_str`.

Source does not show what type a value has, so a failing test has to.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from bot.repair.draft import Draft, Files, Situation
from bot.repair.editor import Editor
from bot.repair.running import probe
from bot.upstream.api import is_private
from bot.upstream.impact.python_use import PythonFile, is_within
from bot.upstream.impact.search import python_holding

_MISSING = re.compile(r"AttributeError: '([\w.]+)' object has no attribute '(\w+)'")
_LIST = Path(__file__).with_name("list_members.py")
_MOST_TRIED = 5


def propose(situation: Situation) -> Iterator[Draft]:
    errors = "\n".join(set(situation.broken.values()))
    diff, version = situation.changes.api, situation.changes.new.short_name
    for owner, name in sorted(set(_MISSING.findall(errors)))[:_MOST_TRIED]:
        if not (diff and is_within(owner, diff.package)):
            continue
        members = probe(situation.update.subject(), _LIST, owner) or []
        alike = [other for other in members if _letters(other) == _letters(name)]
        if len(alike) == 1 and not is_private(alike[0]):
            yield Draft(
                "api",
                f"Adapt to the Python API of {diff.package} {version}",
                f"{owner.rpartition('.')[2]}.{name} is now spelt {alike[0]}.",
                _respelt(situation, errors, name, alike[0]),
            )


def _letters(name: str) -> str:
    return name.replace("_", "").lower()


def _respelt(situation: Situation, errors: str, name: str, successor: str) -> Files:
    """Only in files that a traceback names, and that define no such attribute of their own."""
    files = {}
    for path, content in python_holding(situation.tree, f".{name}"):
        editor = Editor(PythonFile(content, ""))
        nodes = editor.file.parents
        uses = [node for node in nodes if isinstance(node, ast.Attribute) and node.attr == name]
        is_own = (
            any(isinstance(use.ctx, ast.Store) for use in uses)
            or f"def {name}(" in editor.file.text
        )
        if uses and not is_own and "/".join(path.split("/")[-2:]) in errors:
            for use in uses:
                end = editor.span(use)[1]
                editor.splice(end - len(name), end, successor)
            files[path] = editor.result()
    return files

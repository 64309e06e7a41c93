"""What a noxfile does that its log does not show."""

from __future__ import annotations

import ast
from collections.abc import Collection


def checks_unannounced(noxfile: bytes) -> bool:
    """Whether a function that runs commands, itself or through another, ends with anything else."""
    try:
        nodes = ast.walk(ast.parse(noxfile))
    except (SyntaxError, ValueError, RecursionError):
        return True
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    runners: set[str] = set()
    found = {"run"}
    while found - runners:
        runners |= found
        running = [f for f in functions if any(_calls(node, runners) for node in ast.walk(f))]
        found = {function.name for function in running}
    return not all(_calls(getattr(f.body[-1], "value", f), runners) for f in running)


def _calls(node: ast.AST, names: Collection[str]) -> bool:
    called = node.func if isinstance(node, ast.Call) else None
    return getattr(called, "attr", getattr(called, "id", None)) in names

"""Whether a file is prepared to do without a name, through `try` or `hasattr`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from bot.upstream.api import Api
from bot.upstream.impact.python_use import PythonFile, Use

_CAUGHT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError|^(Base)?Exception$")


def is_needed(use: Use, file: PythonFile, old: Api, new: Api) -> bool:
    """False where the new version never gets to the use, or gets by when it fails."""
    for node in filter(None, [use.node, use.binding.statement if use.binding else None]):
        for parent, child in file.ancestors(node):
            if isinstance(parent, ast.Try) and _gets_by(parent, child, file, old, new):
                return False
            if isinstance(parent, ast.If | ast.IfExp) and _asks_first(parent.test, file):
                return False
    return True


def _gets_by(statement: ast.Try, child: ast.AST, file: PythonFile, old: Api, new: Api) -> bool:
    handlers = [handler for handler in statement.handlers if _falls_back(handler)]
    if child in handlers:
        tried = list(_names_in(statement.body, file))
        return bool(tried) and all(map(new.has, tried))
    if child in statement.finalbody or not handlers:
        return False
    # A fallback that the old version lacked as well is no way out.
    return all(old.has(name) or new.has(name) for name in _names_in(handlers, file))


def _falls_back(handler: ast.ExceptHandler) -> bool:
    """Only another import or definition shows that the file gets by; `onnx = None` does not."""
    if handler.type and not _CAUGHT.search(ast.unparse(handler.type)):
        return False
    return any(
        isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Try)
        or (isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant))
        for node in handler.body
    )


def _asks_first(test: ast.expr, file: PythonFile) -> bool:
    calls = (node for node in ast.walk(test) if isinstance(node, ast.Call))
    asked = [call for call in calls if ast.unparse(call.func) == "hasattr"]
    return any(_names_in(asked, file))


def _names_in(roots: Sequence[ast.AST], file: PythonFile) -> Iterator[str]:
    nodes = {node for root in roots for node in ast.walk(root)}
    return (use.dotted for use in file.uses if use.node in nodes) if nodes else iter(())

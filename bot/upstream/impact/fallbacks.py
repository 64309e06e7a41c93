"""Whether a file is prepared to do without a name, through `try` or `hasattr`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from bot.upstream.api import Api
from bot.upstream.impact.python_use import PythonFile, Use

_CAUGHT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError")


def is_needed(use: Use, file: PythonFile, old: Api, new: Api) -> bool:
    """False where the new version never gets to the use, or gets by when it fails."""
    for node in filter(None, [use.node, use.binding.statement if use.binding else None]):
        for parent, child in file.ancestors(node):
            if isinstance(parent, ast.Try) and _gets_by(parent, child, file, old, new):
                return False
            if isinstance(parent, ast.If | ast.IfExp) and _is_avoided(parent, child, file, new):
                return False
    return True


def _gets_by(statement: ast.Try, child: ast.AST, file: PythonFile, old: Api, new: Api) -> bool:
    only_imports = all(isinstance(node, ast.Import | ast.ImportFrom) for node in statement.body)
    handlers = [handler for handler in statement.handlers if _falls_back(handler, only_imports)]
    if child in handlers:
        tried = list(_names_in(statement.body, file))
        return bool(tried) and all(map(new.has, tried))
    if child in statement.finalbody or not handlers:
        return False
    # A fallback that the old version lacked as well is no way out.
    return all(old.has(name) or new.has(name) for name in _names_in(handlers, file))


def _falls_back(handler: ast.ExceptHandler, only_imports: bool) -> bool:
    """Only another import or definition shows that the file gets by; `onnx = None` does not."""
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    if not (_CAUGHT.search(caught) or (only_imports and caught == "Exception")):
        return False
    return any(
        isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Try)
        or (isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant))
        for node in handler.body
    )


def _is_avoided(choice: ast.If | ast.IfExp, child: ast.AST, file: PythonFile, new: Api) -> bool:
    """Whether a `hasattr` steers the new version away from this branch, or may."""
    calls = (node for node in ast.walk(choice.test) if isinstance(node, ast.Call))
    asked = [call for call in calls if ast.unparse(call.func) == "hasattr" and call.args[1:]]
    owners = list(_names_in([call.args[0] for call in asked], file))
    if not owners or child is choice.test:
        return False
    match choice.test:
        case ast.Call(_, [_, ast.Constant(name)]):
            holds = new.has(f"{owners[0]}.{name!s}")
        case ast.UnaryOp(ast.Not(), ast.Call(_, [_, ast.Constant(name)])):
            holds = not new.has(f"{owners[0]}.{name!s}")
        case _:
            return True
    is_in_body = child in choice.body if isinstance(choice, ast.If) else child is choice.body
    return is_in_body != holds


def _names_in(roots: Sequence[ast.AST], file: PythonFile) -> Iterator[str]:
    nodes = {node for root in roots for node in ast.walk(root)}
    return (use.dotted for use in file.uses if use.node in nodes) if nodes else iter(())

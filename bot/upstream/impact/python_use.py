"""Which of a package's names a Python file uses."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.upstream.api import parse

_CAUGHT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError")


class Use(NamedTuple):
    dotted: str
    line: int
    call: ast.Call | None = None


def rough_uses(text: str, package: str) -> list[Use]:
    """Found by pattern, comments and strings included: a tenth of the cost of parsing the file."""
    statement = re.compile(
        rf"(?:from[ \t]+{package}\b[\w.]*[ \t]+import\b|import[ \t]+(?=[\w., \t]*\b{package}\b))"
        r"(?:[ \t]*\([^()]*\)|(?:\\\n|[^\n;#])*)"
    )
    uses: list[Use] = []
    aliases: dict[str, str] = {}
    for match in statement.finditer(text):
        tree = parse(match[0])
        for dotted, name, target, _ in _imports(tree.body[0], package) if tree else ():
            uses.append(Use(dotted, match.start()))
            aliases[name] = target
    for name, target in aliases.items():
        for match in re.finditer(rf"{re.escape(name)}((?:\.\w+)+)", text):
            before = text[match.start() - 1 : match.start()]
            if not (before.isalnum() or before in ("_", ".")):
                uses.append(Use(target + match[1], match.start()))
    line, counted, numbered = 1, 0, []
    for dotted, offset, _ in sorted(uses, key=lambda use: use.line):
        line, counted = line + text.count("\n", counted, offset), offset
        numbered.append(Use(dotted, line))
    return numbered


def _imports(node: ast.AST, package: str) -> Iterator[tuple[str, str, str, int]]:
    """What is imported, the name that this binds, what that name stands for, and the line."""
    if isinstance(node, ast.Import):
        for item in node.names:
            if item.name.partition(".")[0] == package:
                target = item.name if item.asname else package
                yield item.name, item.asname or package, target, item.lineno
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for item in node.names if (node.module or "").partition(".")[0] == package else ():
            dotted = f"{node.module}.{item.name}".removesuffix(".*")
            yield dotted, item.asname or item.name, dotted, item.lineno


def exact_uses(text: str, package: str) -> list[Use]:
    """Real uses only, less those that the file is prepared to do without."""
    tree = parse(text.lstrip(" "))  # a blanked BOM is no indent
    if tree is None:  # written for a newer Python than the bot's
        return rough_uses(text, package)
    nodes = list(_unguarded(tree))
    uses: list[Use] = []
    aliases = {package: package}
    for node in nodes:
        for dotted, name, target, line in _imports(node, package):
            uses.append(Use(dotted, line))
            aliases[name] = target
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute) and node not in inner:
            root, attributes = node, ""
            while isinstance(root, ast.Attribute):
                root, attributes = root.value, f".{root.attr}{attributes}"  # type: ignore[assignment]
            if isinstance(root, ast.Name) and root.id in aliases and (attributes or node in calls):
                uses.append(Use(aliases[root.id] + attributes, node.lineno, calls.get(node)))
    return uses


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.Try) and any(map(_falls_back, node.handlers)):
            waiting += [*node.handlers, *node.finalbody]
        elif isinstance(node, ast.If | ast.IfExp) and "hasattr(" in ast.unparse(node.test):
            waiting.append(node.test)
        else:
            waiting += ast.iter_child_nodes(node)


def _falls_back(handler: ast.ExceptHandler) -> bool:
    """Only another import or definition shows that the file gets by; `onnx = None` does not."""
    if not (handler.type and _CAUGHT.search(ast.unparse(handler.type))):
        return False
    return any(
        isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)
        or (isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant))
        for node in handler.body
    )

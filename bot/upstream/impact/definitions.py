"""The code behind a package's top-level names, and what that code refers to."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass

from bot.upstream.api import Api, Origin, imported_by
from bot.upstream.impact.python_use import PythonFile, Use

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass
class Code:
    origin: Origin
    file: PythonFile
    #: The top-level statements that bind the name, or fill it in.
    statements: list[ast.stmt]

    @property
    def references(self) -> list[Use]:
        """The names that the code takes from elsewhere, less those of deprecation marks."""
        marks = [mark for statement in self.statements for mark in deprecation_marks(statement)]
        inside = {node for statement in self.statements for node in ast.walk(statement)}
        inside -= {node for mark in marks for node in ast.walk(mark)}
        return [use for use in self.file.uses if use.node in inside]

    @property
    def essence(self) -> str:
        """Equal for code that differs only in its name, prose, annotations and deprecation."""
        bare = _Bare(self.origin.name)
        return "\n".join(ast.dump(bare.visit(copy.deepcopy(node))) for node in self.statements)


class Definitions:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._files: dict[str, PythonFile] = {}

    def code(self, origin: Origin) -> Code | None:
        """None for a name that has no Python source here."""
        if origin.module not in self.api.paths or not origin.name:
            return None
        if origin.module not in self._files:
            is_package = self.api.paths[origin.module].endswith("__init__.py")
            self._files[origin.module] = PythonFile(
                self.api.source(origin.module),
                self.api.package,
                origin.module,
                is_package=is_package,
            )
        file = self._files[origin.module]
        body = file.tree.body if file.tree else []
        statements = [node for node in body if origin.name in set(_written_by(node))]
        return Code(origin._replace(further=0), file, statements) if statements else None


def _written_by(node: ast.AST) -> Iterator[str]:
    """The module's names that running a statement binds or changes."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield node.name
        case ast.Name(name, ast.Store()):
            yield name
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            yield name
        case ast.Attribute(ast.Name(name), _, ast.Store()):
            yield name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            yield name
        case ast.If(test) if "__main__" in ast.unparse(test):
            pass
        case ast.comprehension():
            pass
        case _:
            yield from (item.name for item in imported_by(node))
            for child in ast.iter_child_nodes(node):
                yield from _written_by(child)


def deprecation_marks(statement: ast.AST) -> list[ast.expr]:
    decorators = statement.decorator_list if isinstance(statement, _DEFINITIONS) else []
    return [mark for mark in decorators if "deprecated" in ast.unparse(mark).partition("(")[0]]


def working_body(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements of a function, less its docstring and any warning that it is deprecated."""

    def is_talk(statement: ast.stmt) -> bool:
        if not isinstance(statement, ast.Expr):
            return False
        text = ast.unparse(statement)
        warns = "warn" in text.partition("(")[0] and "deprecat" in text.lower()
        return warns or isinstance(statement.value, ast.Constant)

    return [statement for statement in body if not is_talk(statement)]


class _Bare(ast.NodeTransformer):
    def __init__(self, name: str) -> None:
        self.name = name

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _DEFINITIONS):
            marks = deprecation_marks(node)
            node.decorator_list = [mark for mark in node.decorator_list if mark not in marks]
            node.body = working_body(node.body)
        for attribute in ("name", "id"):
            if getattr(node, attribute, None) == self.name:
                setattr(node, attribute, "")
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        return super().generic_visit(node)

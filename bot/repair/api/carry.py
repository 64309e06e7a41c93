"""Copies a removed definition, and whatever else it needs, from the old version's source."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field

from bot.repair.editor import CannotEdit, Editor
from bot.upstream.api import Origin, is_private
from bot.upstream.impact.definitions import Code, deprecation_marks
from bot.upstream.impact.python_api import ApiDiff
from bot.upstream.impact.python_use import Use, is_within

_MOST_LINES = 600
_EMPTY = re.compile(r"None|\{\}|\[\]|[\w.]+\(\)|[\w.]*defaultdict\(.*")


@dataclass(frozen=True)
class Piece:
    """One top-level statement of upstream's, ready to stand in another module."""

    module: str
    line: int
    text: str
    is_definition: bool


@dataclass
class Cargo:
    #: By the name that each binds.
    imports: dict[str, set[str]] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    #: What each name of the module stands for upstream.
    meanings: dict[str, str] = field(default_factory=dict)
    #: Pairs of a module and another whose copied code it uses.
    needs: set[tuple[str, str]] = field(default_factory=set)

    def claim(self, name: str, dotted: str) -> None:
        if self.meanings.setdefault(name, dotted) != dotted:
            raise CannotEdit(f"{dotted} and {self.meanings[name]} would have one name in the copy")

    def add_import(self, name: str, dotted: str, statement: str) -> None:
        self.claim(name, dotted)
        self.imports.setdefault(name, set()).add(statement)

    def absorb(self, other: Cargo) -> None:
        """All of the other cargo, or none of it."""
        trial = Cargo(meanings=dict(self.meanings))
        for name, dotted in other.meanings.items():
            trial.claim(name, dotted)
        self.meanings, self.needs = trial.meanings, self.needs | other.needs
        for name, statements in other.imports.items():
            self.imports.setdefault(name, set()).update(statements)
        self.pieces += [piece for piece in other.pieces if piece not in self.pieces]

    @property
    def modules(self) -> list[str]:
        """Those that code is copied from, each after any that it needs."""
        waiting, ordered = sorted({piece.module for piece in self.pieces}), []
        while waiting:
            blocked = {user for user, used in self.needs if used in waiting and used != user}
            ordered.append(next((name for name in waiting if name not in blocked), waiting[0]))
            waiting.remove(ordered[-1])
        return ordered


def import_statement(dotted: str, name: str) -> str:
    module, _, last = dotted.rpartition(".")
    statement = f"from {module} import {last}" if module else f"import {last}"
    return statement if name == last else f"{statement} as {name}"


def cargo_for(origin: Origin, diff: ApiDiff) -> Cargo:
    """Public names that upstream still has are imported; private and removed ones are copied."""
    cargo = Cargo()
    _carry(origin, diff, cargo)
    if sum(piece.text.count("\n") for piece in cargo.pieces) > _MOST_LINES:
        raise CannotEdit(f"a copy would need more than {_MOST_LINES} lines of upstream's code")
    return cargo


def _carry(origin: Origin, diff: ApiDiff, cargo: Cargo) -> None:
    if cargo.meanings.get(origin.name) == origin.dotted:
        return
    cargo.claim(origin.name, origin.dotted)
    code = diff.replacements.old.code(origin)
    if code is None:
        raise CannotEdit(f"{origin.dotted} has no Python source to copy")
    _refuse_if_tied(code, diff)
    editor = Editor(code.file)
    for use in code.references:
        _provide(use, code, editor, diff, cargo)
    for statement in code.statements:
        piece = _piece(statement, origin.module, editor)
        cargo.pieces += [piece] * (piece not in cargo.pieces)


def _refuse_if_tied(code: Code, diff: ApiDiff) -> None:
    """A copy of a registry, or of code that finds files beside itself, would be cut off."""
    dotted, first = code.origin.dotted, code.statements[0]
    names = (n for s in code.statements for n in ast.walk(s) if isinstance(n, ast.Name))
    if any(name.id == "__file__" for name in names):
        raise CannotEdit(f"{dotted} reads files that lie beside it in the package")
    value = first.value if isinstance(first, ast.Assign | ast.AnnAssign) else None
    is_filled_later = value and len(code.statements) == 1 and _EMPTY.fullmatch(ast.unparse(value))
    if is_filled_later and diff.new.has(dotted):
        raise CannotEdit(f"it shares the private state {dotted} with the rest of the package")


def _provide(use: Use, code: Code, editor: Editor, diff: ApiDiff, cargo: Cargo) -> None:
    """Make one name that the copied code refers to available in the copy."""
    binding = use.binding
    assert binding and use.node
    is_ours = is_within(use.dotted, diff.package)
    must_go = is_ours and (is_private(use.dotted) or diff.is_removed(use.dotted))
    owners = [parent for parent, _ in code.file.ancestors(binding.statement or use.node)]
    if binding.statement and any(owner in code.statements for owner in owners):
        if must_go or ast.unparse(binding.statement).startswith("from ."):
            raise CannotEdit(f"{code.origin.dotted} imports {use.dotted} as it runs")
    elif must_go:
        _provide_copy(use, editor, diff, cargo)
        cargo.needs.add((code.origin.module, diff.old.origin(use.dotted).module))
    elif not is_ours and any(isinstance(owner, ast.Try) for owner in owners):
        _carry(Origin(code.origin.module, binding.name), diff, cargo)  # an optional import
    elif isinstance(binding.statement, ast.Import) and binding.alias:
        module = diff.old.module_of(use.dotted) if not binding.alias.asname else None
        statement = f"import {module or ast.unparse(binding.alias)}"
        cargo.add_import(binding.name, binding.dotted, statement)
    else:
        _import(binding.dotted, binding.name, diff, cargo)


def _import(dotted: str, name: str, diff: ApiDiff, cargo: Cargo) -> None:
    # `onnx.TensorProto` and `onnx.onnx_pb.TensorProto` are one class, which one import serves.
    known = cargo.meanings.get(name)
    if not (known and name in cargo.imports and diff.old.origin(known) == diff.old.origin(dotted)):
        cargo.add_import(name, dotted, import_statement(dotted, name))


def _provide_copy(use: Use, editor: Editor, diff: ApiDiff, cargo: Cargo) -> None:
    origin = diff.old.origin(use.dotted)
    if not origin.name:
        raise CannotEdit(f"it uses the whole module {origin.module}")
    if not origin.is_private and not diff.is_removed(origin.dotted):
        _import(origin.dotted, origin.name, diff, cargo)
    else:
        _carry(origin, diff, cargo)
    node = leading_part(use, origin)
    if node is None:
        raise CannotEdit(f"it imports a part of {origin.dotted}")
    editor.replace(node, origin.name)


def leading_part(use: Use, origin: Origin) -> ast.expr | None:
    """The start of the use's chain that names the definition. None if the chain starts past it."""
    node = use.node if isinstance(use.node, ast.expr) else None
    for _ in range(origin.further):
        if isinstance(node, ast.Call):  # getattr(owner, "name")
            node = node.args[0]
        else:
            node = node.value if isinstance(node, ast.Attribute) else None
    return node


def _piece(statement: ast.stmt, module: str, editor: Editor) -> Piece:
    for mark in deprecation_marks(statement):
        editor.delete_lines(mark.lineno, mark.end_lineno or 0)
    decorators = getattr(statement, "decorator_list", None)
    first = min(node.lineno for node in [statement, *(decorators or ())])
    text = editor.lines(first, statement.end_lineno or 0).replace("\r\n", "\n").rstrip() + "\n"
    return Piece(module, first, text, is_definition=decorators is not None)

"""What a Python package offers under a dotted name, read from its source and never imported."""

from __future__ import annotations

import ast
import copy
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.upstream.snapshot import Snapshot

_MAX_REEXPORTS = 8


@dataclass
class Definition:
    """A module, class, function or variable. An import or `a = b` has `alias_of` instead."""

    members: dict[str, Definition] | None = None
    arguments: ast.arguments | None = None
    alias_of: str | None = None
    deprecated: bool = False
    star_imports: list[str] = field(default_factory=list)
    #: It may have members that its source does not show.
    is_open: bool = False
    node: ast.stmt | None = None


class Imported(NamedTuple):
    alias: ast.alias
    #: What is imported; for a star, the module.
    dotted: str
    #: The name that this binds, and what that name stands for.
    name: str
    target: str


@dataclass(frozen=True)
class Lookup:
    """How far a dotted name leads. `path` and `name` say where its last part is, or should be."""

    depth: int
    path: str
    name: str
    definition: Definition | None
    #: The next part is absent from something that may have members that cannot be seen.
    is_open: bool = False


class Origin(NamedTuple):
    """A module, or with `name` a top-level name of it."""

    module: str
    name: str
    #: How many more parts the dotted name has, which lead into that definition.
    further: int = 0

    @property
    def dotted(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module

    @property
    def is_private(self) -> bool:
        return is_private(self.dotted)


def is_private(dotted: str) -> bool:
    return any(part.startswith("_") and not part.endswith("__") for part in dotted.split("."))


def parse(source: str | bytes) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # other people's invalid escapes
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def read_module(source: bytes, module: str, *, is_package: bool) -> Definition:
    tree = parse(source)
    if tree is None:
        return Definition({}, is_open=True)
    return _scope(tree.body, module if is_package else module.rpartition(".")[0])


def _statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in body:
        if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test):
            yield from _statements(node.orelse)
        elif isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _statements(ast.iter_child_nodes(node))
        else:
            yield node


def imported_by(node: ast.AST, package: str = "") -> Iterator[Imported]:
    """Each name of an import statement. A relative one starts from `package`."""
    if isinstance(node, ast.Import):
        for item in node.names:
            target = item.name if item.asname else item.name.partition(".")[0]
            yield Imported(item, item.name, item.asname or target, target)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        anchor = package.rsplit(".", node.level - 1)[0] if node.level else None
        origin = ".".join(filter(None, [anchor, node.module]))
        for item in node.names:
            dotted = f"{origin}.{item.name}".removesuffix(".*")
            yield Imported(item, dotted, item.asname or item.name, dotted)


def _scope(body: list[ast.stmt], package: str) -> Definition:
    members: dict[str, Definition] = {}
    scope = Definition(members)
    for node in _statements(body):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            members[node.name] = _defined(node, package)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            same = members.get(node.value.id) if isinstance(node.value, ast.Name) else None
            members.update(dict.fromkeys(_assigned(node), same or Definition(node=node)))
        for item in imported_by(node, package):
            if item.name == "*":
                scope.star_imports.append(item.dotted)
            else:
                members[item.name] = Definition(alias_of=item.target)
    scope.is_open |= "__getattr__" in members
    return scope


def _defined(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, package: str
) -> Definition:
    if isinstance(node, ast.ClassDef):
        found = _scope(node.body, package)
        found.is_open |= bool(node.bases)
        start = (found.members or {}).get("__init__")
        if start and start.arguments:
            found.arguments = _without_self(start.arguments)
    else:
        found = Definition(arguments=node.args)
    found.node = node
    found.deprecated = any("deprecated" in ast.unparse(d) for d in node.decorator_list)
    return found


def _without_self(arguments: ast.arguments) -> ast.arguments:
    rest = copy.copy(arguments)
    if rest.posonlyargs:
        rest.posonlyargs = rest.posonlyargs[1:]
    else:
        rest.args = rest.args[1:]
    return rest


def _assigned(node: ast.Assign | ast.AnnAssign) -> Iterator[str]:
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        if not isinstance(target, ast.Attribute | ast.Subscript):
            yield from (name.id for name in ast.walk(target) if isinstance(name, ast.Name))


class Api:
    """One snapshot's package. A module is parsed when a lookup first has to look inside it."""

    def __init__(self, snapshot: Snapshot, package: str) -> None:
        self.snapshot, self.package, self.paths = snapshot, package, {}
        for path in snapshot.listing:
            stem = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__")
            if path.endswith(".py") and stem.partition("/")[0] == package:
                self.paths[stem.replace("/", ".")] = path
        self._modules: dict[str, Definition] = {}
        self._sources: dict[str, bytes] = {}
        #: Files that lookups were short of. Hand them to `load`, and ask again.
        self.wanted: set[str] = set()

    def load(self, paths: Iterable[str]) -> None:
        self._sources.update(self.snapshot.read(paths))
        self.wanted.clear()

    def source(self, module: str) -> bytes:
        if self.paths[module] not in self._sources:
            self.load([self.paths[module]])
        return self._sources[self.paths[module]]

    def members(self, module: str) -> dict[str, Definition]:
        self.source(module)
        return self._module(module).members or {}

    def find(self, dotted: str) -> Lookup | None:
        """`look_up`, with whatever it is short of loaded on the way."""
        found = self.look_up(dotted)
        while self.wanted:
            self.load(self.wanted)
            found = self.look_up(dotted)
        return found

    def has(self, dotted: str) -> bool:
        """Whether the name is seen to be there, as far as its top-level definition."""
        found = self.find(dotted)
        return bool(found and found.definition)

    def origin(self, dotted: str, hops: int = _MAX_REEXPORTS) -> Origin:
        """Where the name is defined, with re-exports followed."""
        module = self.module_of(dotted)
        if module is None or module == dotted:
            return Origin(dotted, "", 0)
        name, *rest = dotted.removeprefix(f"{module}.").split(".")
        member = self.members(module).get(name)
        if member and member.alias_of and hops:
            there = self.origin(".".join([member.alias_of, *rest]), hops - 1)
            if there.module in self.paths and there.further <= len(rest):
                return there
        return Origin(module, name, len(rest))

    def _module(self, module: str) -> Definition:
        path = self.paths[module]
        if module not in self._modules:
            if path not in self._sources:
                self.wanted.add(path)
                return Definition({}, is_open=True)
            is_package = path.endswith("__init__.py")
            self._modules[module] = read_module(self._sources[path], module, is_package=is_package)
        return self._modules[module]

    def module_of(self, dotted: str) -> str | None:
        """The longest start of the name that is a module."""
        while dotted and dotted not in self.paths:
            dotted = dotted.rpartition(".")[0]
        return dotted or None

    def look_up(self, dotted: str, hops: int = _MAX_REEXPORTS) -> Lookup | None:
        """None where the name leads out of this package, or to something that cannot be seen."""
        module = self.module_of(dotted)
        if module is None or not hops:
            return None
        parts, path = dotted.split("."), self.paths[module]
        start = module.count(".") + 1
        found = self._module(module) if start < len(parts) else Definition()
        for depth in range(start, len(parts)):
            if found.members is None:
                return Lookup(depth, path, parts[depth - 1], found)
            member, rest = found.members.get(parts[depth]), parts[depth + 1 :]
            if member is None:
                starred = (f"{origin}.{parts[depth]}" for origin in found.star_imports)
                member = next((Definition(alias_of=s) for s in starred if self._has(s, hops)), None)
            if member is None:
                return Lookup(depth, path, parts[depth], None, found.is_open)
            if member.alias_of:
                shift = depth - member.alias_of.count(".")
                there = self.look_up(".".join([member.alias_of, *rest]), hops - 1)
                if there is None or there.depth + shift <= depth:
                    return Lookup(depth + 1, path, parts[depth], Definition())
                return Lookup(
                    there.depth + shift, there.path, there.name, there.definition, there.is_open
                )
            found = member
        return Lookup(len(parts), path, parts[-1], found)

    def _has(self, dotted: str, hops: int) -> bool:
        found = self.look_up(dotted, hops - 1)
        return bool(found and found.definition)

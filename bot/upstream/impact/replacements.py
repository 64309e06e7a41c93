"""What upstream offers in place of a name that it removed or deprecated, read from its source."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bot.upstream.api import Api, Origin, is_private
from bot.upstream.impact.definitions import Code, Definitions, deprecation_marks, working_body

#: Hundreds of modules that hold one test or one operator each.
_NOT_INTERFACE = re.compile(r"^\w+\.tests?\.|\.test\.case\.|\.ops(_\w+)?\.")
_RECOMMENDS = re.compile(r"deprecat|instead|replaced|renamed|moved", re.IGNORECASE)


class Replacement(NamedTuple):
    #: Always a public name of the new version.
    dotted: str
    #: It is the same code, or what the old name merely called. Otherwise upstream only names it.
    is_same: bool


class Replacements:
    def __init__(self, old: Api, new: Api) -> None:
        self.old, self.new = Definitions(old), Definitions(new)
        self._found: dict[str, Replacement | None] = {}

    def of(self, origin: Origin) -> Replacement | None:
        if origin.dotted not in self._found:
            code = self.old.code(origin)
            self._found[origin.dotted] = self._find(code) if code else None
        return self._found[origin.dotted]

    def _find(self, code: Code) -> Replacement | None:
        if same := self._delegate(code) or self._twin(code):
            return Replacement(same, is_same=True)
        # A name that is only deprecated says so in the new version.
        for version in filter(None, [code, self.new.code(code.origin)]):
            for word in _recommended(version):
                if named := self._public_named(word, code.origin):
                    return Replacement(named, is_same=False)
        return None

    @cached_property
    def _public_sources(self) -> dict[str, bytes]:
        api = self.new.api
        modules = [m for m in api.paths if not is_private(m) and not _NOT_INTERFACE.search(f"{m}.")]
        api.load(api.paths[module] for module in modules)
        return {module: api.source(module) for module in sorted(modules, key=len)}

    def _delegate(self, code: Code) -> str | None:
        """The public name that the old one was an alias of, or handed its arguments to."""
        statement = code.statements[0]
        callee = statement.value if isinstance(statement, ast.Assign) else _callee(statement)
        use = next((use for use in code.references if use.node is callee), None)
        if use is None or len(code.statements) > 1 or is_private(use.dotted):
            return None
        found = self.new.api.find(use.dotted)
        if not (found and found.definition):
            return None
        if isinstance(statement, ast.FunctionDef):
            theirs = found.definition.arguments
            return use.dotted if theirs and _takes_the_same(statement.args, theirs) else None
        return use.dotted

    def _twin(self, code: Code) -> str | None:
        """A public name that is new, and whose code is the old name's."""
        name, is_variable = code.origin.name, not hasattr(code.statements[0], "name")
        for module, source in self._public_sources.items():
            path = self.new.api.paths[module]
            if self.old.api.snapshot.listing.get(path) == self.new.api.snapshot.listing[path]:
                continue
            if module != code.origin.module and not _may_hold(source, code):
                continue
            for other in self._gained_by(module):
                # Unrelated constants are often equal.
                plausible = other == name or not is_variable or len(code.essence) > 200
                there = self.new.code(self.new.api.origin(f"{module}.{other}"))
                if plausible and there and self._same(code, there, set()):
                    return f"{module}.{other}"
        return None

    def _gained_by(self, module: str) -> list[str]:
        had = self.old.api.members(module) if module in self.old.api.paths else {}
        is_package = self.new.api.paths[module].endswith("__init__.py")
        return [
            name
            for name, member in self.new.api.members(module).items()
            if name not in had and not is_private(name) and (is_package or not member.alias_of)
        ]

    def _same(self, old: Code, new: Code, seen: set[str]) -> bool:
        """Whether both are the same code, down to all that they use of the package."""
        if old.origin.dotted in seen:
            return True
        seen.add(old.origin.dotted)
        if old.essence != new.essence:
            return False
        theirs = {ast.dump(use.node): use.dotted for use in new.references if use.node}
        for use in old.references:
            twin = theirs.get(ast.dump(use.node)) if use.node else None
            if twin is None or (twin == use.dotted and not is_private(twin)):
                continue  # only in an annotation, or a public name that the project gets anyway
            before = self.old.code(self.old.api.origin(use.dotted))
            after = self.new.code(self.new.api.origin(twin))
            if not (before and after and self._same(before, after, seen)):
                return False
        return True

    def _public_named(self, word: str, origin: Origin) -> str | None:
        name = word.rpartition(".")[2]
        defines = re.compile(rf"^(?:def |class )?{name}\b *[(:=]".encode(), re.MULTILINE)
        modules = [m for m, source in self._public_sources.items() if defines.search(source)]
        modules.sort(key=lambda m: (not f".{m}.{name}".endswith(f".{word}"), m != origin.module))
        names = (f"{module}.{name}" for module in modules if not is_private(name))
        return next((n for n in names if n != origin.dotted and self.new.api.has(n)), None)


def _may_hold(source: bytes, code: Code) -> bool:
    """A cheap test that spares parsing most modules: a moved body keeps most of its words."""
    statement = code.statements[0]
    body = working_body(statement.body) if isinstance(statement, ast.FunctionDef) else []
    words = {node.id for part in body for node in ast.walk(part) if isinstance(node, ast.Name)}
    has_words = bool(words) and all(word.encode() in source for word in words)
    return has_words or code.origin.name.encode() in source


def _callee(statement: ast.stmt) -> ast.expr | None:
    """The function to which this one passes just its own parameters."""
    if not isinstance(statement, ast.FunctionDef):
        return None
    if len(statement.decorator_list) > len(deprecation_marks(statement)):
        return None
    match working_body(statement.body):
        case [ast.Return(ast.Call(callee, given, keywords))]:
            passed = [ast.unparse(value).lstrip("*") for value in given]
            passed += [k.arg or ast.unparse(k.value) for k in keywords if _is_passed_on(k)]
            taken = statement.args
            own = [*taken.posonlyargs, *taken.args, taken.vararg, *taken.kwonlyargs, taken.kwarg]
            is_whole = len(passed) == len(given) + len(keywords)
            return callee if is_whole and passed == [a.arg for a in own if a] else None
    return None


def _is_passed_on(keyword: ast.keyword) -> bool:
    return keyword.arg in (None, ast.unparse(keyword.value))


def defaults_of(arguments: ast.arguments) -> dict[str, str | None]:
    """Each parameter in order, with the source of its default."""
    places = [*arguments.posonlyargs, *arguments.args]
    values = [*[None] * len(places), *arguments.defaults][len(arguments.defaults) :]
    pairs = zip([*places, *arguments.kwonlyargs], [*values, *arguments.kw_defaults], strict=True)
    return {parameter.arg: ast.unparse(value) if value else None for parameter, value in pairs}


def _takes_the_same(wrapper: ast.arguments, wrapped: ast.arguments) -> bool:
    ours, theirs = list(defaults_of(wrapper).items()), list(defaults_of(wrapped).items())
    return ours == theirs[: len(ours)]


def _recommended(code: Code) -> Iterator[str]:
    """Words that look like names, in what the definition says about its own end."""
    for statement in code.statements:
        strings = [
            node.value
            for node in ast.walk(statement)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        # As in TABLE = DeprecatedDict({...}, "TABLE", "successor").
        wrapped = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
        says_so = wrapped and _RECOMMENDS.search(ast.unparse(statement).partition("(")[0])
        for text in strings:
            lines = text.splitlines()
            first = next((n for n, line in enumerate(lines) if _RECOMMENDS.search(line)), None)
            if says_so or first is not None:
                said = " ".join(lines[first or 0 :][:3])
                yield from re.findall(r"[A-Za-z]\w*(?:[._][A-Za-z]\w*)+|(?<=`)\w+(?=`)", said)

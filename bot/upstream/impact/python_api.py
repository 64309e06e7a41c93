"""Python names that this repository uses, and that upstream removed, deprecated or changed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from bot.git.checkout import Tree
from bot.pins.finding import read_sources
from bot.upstream.api import Api, Definition, Lookup, read_module
from bot.upstream.commits import Commit
from bot.upstream.impact.finding import Impact, in_order
from bot.upstream.impact.python_use import exact_uses
from bot.upstream.mirror import Mirror
from bot.upstream.snapshot import prefetch

Pair = tuple[Lookup, Lookup]


def api_impact(
    tree: Tree,
    package: str,
    used: dict[str, set[str]],
    apis: tuple[Api, Api],
    blame: Callable[[Lookup, Lookup], str | None],
) -> list[Impact]:
    """`used` has each file's dotted names, roughly. Only files with a changed one are parsed."""
    changed = _changed(apis, {dotted for names in used.values() for dotted in names})
    impacts: dict[tuple[str, str, str], Impact] = {}
    for source in read_sources(tree, [path for path in used if used[path] & changed.keys()]):
        for dotted, line, call in exact_uses(source.plain, package):
            if dotted in changed and (key := _judge(dotted, *changed[dotted], call)):
                if key not in impacts:
                    commit = blame(*changed[dotted])
                    impacts[key] = Impact("api", key[0], key[1], detail=key[2], commit=commit)
                impacts[key].places.append((source.path, line))
    for impact in impacts.values():
        impact.places = in_order(impact.places)
    return sorted(impacts.values(), key=lambda impact: (impact.change != "removed", impact.what))


def _changed(apis: tuple[Api, Api], names: Iterable[str]) -> dict[str, Pair]:
    old, new = apis

    def may_differ(dotted: str) -> bool:
        module = old.module_of(dotted)
        if module is None:
            return False
        path = old.paths[module]
        if new.module_of(dotted) != module:
            return True
        # A package's names mostly come from other modules, which may have changed.
        edited = old.snapshot.listing[path] != new.snapshot.listing.get(path)
        return dotted != module and (edited or path.endswith("__init__.py"))

    candidates = list(filter(may_differ, names))
    while True:  # each round follows re-exports one step, and fetches what they lead to at once
        pairs = {dotted: (old.look_up(dotted), new.look_up(dotted)) for dotted in candidates}
        wanted = old.wanted | new.wanted
        if not wanted:
            break
        prefetch([old.snapshot, new.snapshot], wanted)
        old.load(wanted)
        new.load(wanted)
    return {
        dotted: (before, after)
        for dotted, (before, after) in pairs.items()
        if before and after and before.definition and _differs(before, after)
    }


def _differs(before: Lookup, after: Lookup) -> bool:
    if after.definition is None:
        return after.depth < before.depth and not after.is_open
    return _shape(before.definition) != _shape(after.definition)


def _shape(definition: Definition | None) -> object:
    """What callers can tell of it."""
    if definition is None:
        return None
    arguments = definition.arguments
    if arguments is None:
        return definition.deprecated, None
    groups = (arguments.posonlyargs, arguments.args, arguments.kwonlyargs)
    names = [[argument.arg for argument in group] for group in groups]
    stars = (bool(arguments.vararg), bool(arguments.kwarg))
    return definition.deprecated, (names, _required(arguments), stars)


def _required(arguments: ast.arguments) -> list[str]:
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    required = positional[: len(positional) - len(arguments.defaults)]
    return [a.arg for a in required] + [a.arg for a, default in keywords if default is None]


def _judge(
    dotted: str, before: Lookup, after: Lookup, call: ast.Call | None
) -> tuple[str, str, str] | None:
    """What changed, how, and a detail; None if this use is not affected."""
    parts, old, new = dotted.split("."), before.definition, after.definition
    if new is None or old is None:
        return ".".join(parts[: after.depth + 1]), "removed", ""
    what = ".".join(parts[: after.depth])
    if call and old.arguments and new.arguments:
        known = set(_misfits(call, old.arguments))
        if problems := [p for p in _misfits(call, new.arguments) if p not in known]:
            return what, "signature changed", problems[0]
    return (what, "deprecated", "") if new.deprecated and not old.deprecated else None


def _misfits(call: ast.Call, arguments: ast.arguments) -> Iterator[str]:
    positional = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    by_name = {argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)}
    keywords = [keyword.arg for keyword in call.keywords]
    if not arguments.kwarg:
        yield from (f"no parameter {name}" for name in keywords if name and name not in by_name)
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return
    if len(call.args) > len(positional) and not arguments.vararg:
        yield f"at most {len(positional)} positional arguments"
    given = {*positional[: len(call.args)], *keywords}
    if None not in keywords:
        yield from (f"{name} is required" for name in _required(arguments) if name not in given)


def blame_name(
    mirror: Mirror, commits: Sequence[Commit], before: Lookup, after: Lookup
) -> str | None:
    """The newest commit after which the name looks as it does now, and before which it did not."""
    for path, name in dict.fromkeys([(before.path, before.name), (after.path, after.name)]):
        edits = [(commit.sha, commit.files[path]) for commit in commits if path in commit.files]
        if edits and edits[0][1].after is None:
            return edits[0][0]
        blobs = mirror.read_blobs(blob for _, change in edits for blob in change if blob)
        wanted = _shape(after.definition)
        for sha, change in edits:
            if _shape_in(blobs.get(change.after or "", b""), name) != wanted:
                break
            if _shape_in(blobs.get(change.before or "", b""), name) != wanted:
                return sha
    return None


@lru_cache(maxsize=4)
def _shape_in(source: bytes, name: str) -> object:
    if name.encode() not in source:
        return None
    members = read_module(source, "", is_package=False).members or {}
    methods = (member.members.get(name) for member in members.values() if member.members)
    return _shape(members.get(name) or next(filter(None, methods), None))

"""Finds the tensors in nested inputs and outputs, including inside plain objects such as caches."""

from __future__ import annotations

import copy
import enum
import functools
import io
from collections.abc import Callable, Iterator, Mapping
from types import MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from exporter.graph.values import SYMBOLIC
from exporter.torch_private import pytree

Path = tuple[Any, ...]
_OPAQUE = (torch.Tensor, np.ndarray, enum.Enum, ModuleType, io.IOBase, str, int, float, *SYMBOLIC)
Children = tuple[list[tuple[Any, Any]], Callable[[list[Any]], Any]]


class Leaf(NamedTuple):
    path: Path
    value: Any
    #: Each plain object on the way to it, with the key or attribute that leads on.
    owners: tuple[tuple[Any, Any], ...]


def slots_of(item: Any) -> dict[str, Any]:
    """The descriptor of each of an object's `__slots__`."""
    kind: Any = type(item)
    return _slots(kind)


@functools.lru_cache(1024)
def _slots(kind: type) -> dict[str, Any]:
    declaring = (vars(base) for base in reversed(kind.__mro__) if "__slots__" in vars(base))
    members = (pair for members in declaring for pair in members.items())
    return {name: x for name, x in members if isinstance(x, MemberDescriptorType)}


def attributes(item: Any) -> dict[str, Any]:
    """What an object stores, in slots or in its `__dict__`."""
    slots = {name: getattr(item, name) for name in slots_of(item) if hasattr(item, name)}
    return slots | getattr(item, "__dict__", {})


def children(item: Any) -> Children | None:
    """The keyed children of a container, and a function that rebuilds it from new ones."""
    if isinstance(item, _OPAQUE):
        return None
    if pytree.tree_is_leaf(item):
        return None if callable(item) else _object_children(item)
    parts, structure = pytree.tree_flatten(item, is_leaf=lambda x: x is not item)
    keys = item if isinstance(item, Mapping) and len(item) == len(parts) else range(len(parts))
    pairs = list(zip(keys, parts, strict=True))
    return pairs, lambda new: pytree.tree_unflatten(new, structure)


def _object_children(item: Any) -> Children | None:
    """Its attributes, after its entries if it is a subclass of dict or list."""
    is_dict, is_list = isinstance(item, dict), isinstance(item, list)
    entries = dict(item) if is_dict else dict(enumerate(item)) if is_list else {}
    is_own_dict = getattr(item, "__dict__", None) is item
    fields = {} if is_own_dict else attributes(item)
    if not (is_dict or is_list or fields or hasattr(item, "__dict__")):
        return None

    def rebuild(new: list[Any]) -> Any:
        twin = copy.copy(item)
        store: Any = dict.__setitem__ if is_dict else list.__setitem__
        for key, x in zip(entries, new, strict=False):
            store(twin, key, x)
        if is_own_dict:
            object.__setattr__(twin, "__dict__", twin)
        slots = slots_of(item)
        for name, x in zip(fields, new[len(entries) :], strict=True):
            if name in slots:
                slots[name].__set__(twin, x)
            else:
                vars(twin)[name] = x
        return twin

    return [*entries.items(), *fields.items()], rebuild


def map_leaves(
    function: Callable[[Path, Any], Any], item: Any, path: Path = (), above: tuple[int, ...] = ()
) -> Any:
    """Copy `item` with `function(path, leaf)` in place of each leaf."""
    node = None if id(item) in above else children(item)
    if node is None:
        return function(path, item)
    parts, rebuild = node
    return rebuild([map_leaves(function, x, (*path, key), (*above, id(item))) for key, x in parts])


def walk(item: Any) -> Iterator[Leaf]:
    """Every leaf, in order."""

    def visit(leaf: Leaf, above: tuple[int, ...]) -> Iterator[Leaf]:
        path, item, owners = leaf
        node = None if id(item) in above else children(item)
        if node is None:
            yield leaf
            return
        is_object = pytree.tree_is_leaf(item)
        for key, part in node[0]:
            inner = (*owners, (item, key)) if is_object else owners
            yield from visit(Leaf((*path, key), part, inner), (*above, id(item)))

    return visit(Leaf((), item, ()), ())


def flatten(item: Any) -> list[tuple[Path, Any]]:
    """The leaves with their paths. Of those in plain objects, only the tensors."""
    return [(x.path, x.value) for x in walk(item) if not x.owners or torch.is_tensor(x.value)]


def tensors(item: Any) -> dict[Path, torch.Tensor]:
    return {x.path: x.value for x in walk(item) if isinstance(x.value, torch.Tensor)}

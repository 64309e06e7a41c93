"""Finds the tensors in nested inputs and outputs, including inside plain objects such as caches."""

from __future__ import annotations

import copy
import enum
import io
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import torch

from exporter.graph.values import SYMBOLIC
from exporter.torch_private import pytree

Path = tuple[Any, ...]
_OPAQUE = (enum.Enum, ModuleType, io.IOBase, *SYMBOLIC)


def children(item: Any) -> tuple[list[tuple[Any, Any]], Callable[[list[Any]], Any]] | None:
    """The keyed children of a container, and a function that rebuilds it from new ones."""
    if not pytree.tree_is_leaf(item):
        parts, structure = pytree.tree_flatten(item, is_leaf=lambda x: x is not item)
        keys: Any = range(len(parts))
        if isinstance(item, Mapping) and len(item) == len(parts):
            keys = item
        return list(zip(keys, parts, strict=True)), lambda new: pytree.tree_unflatten(
            new, structure
        )
    if callable(item) or isinstance(item, _OPAQUE) or not hasattr(item, "__dict__"):
        return None

    def rebuild(new: list[Any]) -> Any:
        twin = copy.copy(item)
        vars(twin).update(zip(vars(item), new, strict=True))
        return twin

    return list(vars(item).items()), rebuild


def map_leaves(
    function: Callable[[Path, Any], Any], item: Any, path: Path = (), above: tuple[int, ...] = ()
) -> Any:
    """Copy `item` with `function(path, leaf)` for each leaf. In plain objects, only tensors are."""
    node = None if isinstance(item, torch.Tensor) or id(item) in above else children(item)
    if node is None:
        return function(path, item)
    parts, rebuild = node
    visit = function
    if pytree.tree_is_leaf(item):

        def visit(path: Path, leaf: Any) -> Any:
            return function(path, leaf) if isinstance(leaf, torch.Tensor) else leaf

    return rebuild([map_leaves(visit, x, (*path, key), (*above, id(item))) for key, x in parts])


def flatten(item: Any) -> list[tuple[Path, Any]]:
    found: list[tuple[Path, Any]] = []

    def note(path: Path, leaf: Any) -> Any:
        found.append((path, leaf))
        return leaf

    map_leaves(note, item)
    return found

"""Leaves a model as it was, although its `forward` may store fake tensors on it."""

from __future__ import annotations

import collections
import contextlib
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import torch

from exporter.torch_private import FakeTensor

_CONTAINERS = (dict, list, set, collections.deque)
_ATOMS = (str, int, float, type(None), type, ModuleType)


@contextlib.contextmanager
def restored(model: Any) -> Iterator[None]:
    """Undo all changes to the modules' attributes, and deeper ones that stored a fake tensor."""
    states = [vars(module) for root in _modules_of(model) for module in root.modules()]
    own = {id(x) for state in states for x in (state, *state.values())}
    found = list(_reachable(states, set()))
    containers = [x for x in found if isinstance(x, _CONTAINERS)]
    saved: list[Any] = [(x, dict(x) if isinstance(x, dict) else list(x)) for x in containers]
    try:
        yield
    finally:
        old = set(map(id, found))
        for container, contents in saved:
            if (container or contents) and (id(container) in own or _gained_fake(container, old)):
                container.clear()
                refill = container.update if isinstance(container, dict | set) else container.extend
                refill(contents)


def _modules_of(model: Any) -> list[torch.nn.Module]:
    """The model itself, or the modules that a function wraps."""
    found = [getattr(model, "__self__", model)]
    if inspect.isfunction(model):
        with contextlib.suppress(ValueError):  # a variable that is not assigned yet
            used = inspect.getclosurevars(model)
            found += [*used.nonlocals.values(), *used.globals.values()]
    return [x for x in found if isinstance(x, torch.nn.Module)]


def _reachable(roots: list[Any], known: set[int]) -> Iterator[Any]:
    """The containers, objects and tensors that `roots` lead to, but not through `known`."""
    pending, seen = list(roots), set()
    while pending:
        item = pending.pop()
        if isinstance(item, _ATOMS) or id(item) in seen or id(item) in known:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, (*_CONTAINERS, tuple)):
            pending += item.values() if isinstance(item, dict) else item
        elif hasattr(item, "__dict__") and not isinstance(item, torch.Tensor):
            pending.append(vars(item))


def _gained_fake(container: Any, old: set[int]) -> bool:
    items = container.values() if isinstance(container, dict) else container
    return any(isinstance(x, FakeTensor) for x in _reachable(list(items), old))

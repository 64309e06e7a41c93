"""Leaves a model as it was, whatever its `forward` stores on it or in its modules' globals."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import itertools
import logging
import operator
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from exporter.capture.trees import slots_of
from exporter.errors import is_users, is_users_file
from exporter.graph.values import SYMBOLIC

_CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque)
_ATOMS = (str, bytes, int, float, type(None), type, ModuleType, logging.Logger)
_LRU_CACHE = type(functools.cache(id))
#: A larger global container holds data, not a cache.
_LARGEST_GLOBAL = 10_000
#: Tensors and arrays of up to this many elements are saved even if no write to them was seen.
ALWAYS_SAVED = 1 << 20
_EMPTY = object()


def _built_in_type(holder: Any) -> Any:
    return next((kind for kind in _CONTAINERS if isinstance(holder, kind)), None)


def _contents(holder: Any) -> list[Any]:
    """What a holder refers to. A dict or class gives its keys and values in turn."""
    if type(holder) in _CONTAINERS and not holder:  # most of a module's are empty
        return []
    if isinstance(holder, type):
        holder = dict(vars(holder))
    if isinstance(holder, dict):
        return list(itertools.chain.from_iterable(_built_in_type(holder).items(holder)))
    if isinstance(holder, _CONTAINERS):
        return list(holder)
    names = ["cell_contents"] if isinstance(holder, CellType) else slots_of(holder)
    return [_stored(holder, name) for name in names]


def _stored(holder: Any, name: str) -> Any:
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):
        return _EMPTY


def refill(holder: Any, contents: list[Any]) -> None:
    """Put the contents back, with the built-in type's methods: a subclass's may refuse."""
    kind = _built_in_type(holder)
    if isinstance(holder, type):
        old = dict(zip(contents[::2], contents[1::2], strict=True))
        _reset(holder, dict.fromkeys(vars(holder), _EMPTY) | old, type, dict(vars(holder)))
    elif isinstance(holder, dict):
        old = dict(zip(contents[::2], contents[1::2], strict=True))
        if list(holder)[: len(old)] != list(old):
            kind.clear(holder)
        for key in list(holder)[len(old) :]:
            kind.__delitem__(holder, key)
        for key, value in old.items():
            kind.__setitem__(holder, key, value)
    elif kind is not None:
        kind.clear(holder)
        (kind.update if kind is set else kind.extend)(holder, contents)
    else:
        names = ["cell_contents"] if isinstance(holder, CellType) else slots_of(holder)
        now = dict(zip(names, _contents(holder), strict=True))
        _reset(holder, dict(zip(names, contents, strict=True)), object, now)


def _reset(holder: Any, old: dict[str, Any], kind: Any, now: dict[str, Any]) -> None:
    for name, value in old.items():
        if value is not now.get(name, _EMPTY):
            if value is _EMPTY:
                kind.__delattr__(holder, name)
            else:
                kind.__setattr__(holder, name, value)


def _is_holder(item: Any) -> bool:
    return isinstance(item, (*_CONTAINERS, CellType)) or bool(slots_of(item))


def _parts(item: Any) -> list[Any]:
    if type(item) in _CONTAINERS:
        return _contents(item)
    if isinstance(item, (torch.Tensor, *SYMBOLIC)):
        return []
    if isinstance(item, FunctionType):
        return [*(item.__closure__ or ()), item.__defaults__, vars(item)]
    if isinstance(item, MethodType):
        return [item.__self__]
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    parts = list(item) if isinstance(item, tuple) else _contents(item)
    return [*parts, vars(item)] if type(item).__dictoffset__ else parts


def reachable(roots: list[Any], seen: set[int]) -> Iterator[Any]:
    """The containers, objects and tensors that `roots` lead to. Their ids are added to `seen`."""
    pending = list(roots)
    while pending:
        item = pending.pop()
        if not isinstance(item, _ATOMS) and id(item) not in seen:
            seen.add(id(item))
            yield item
            pending += _parts(item)


def roots_of(model: Any) -> list[Any]:
    """The model, and the modules that it names as globals if it is a function."""
    function = getattr(model, "__func__", model)
    if not inspect.isfunction(function):
        return [model]
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    return [model, *(x for x in used if isinstance(x, torch.nn.Module))]


class Snapshot:
    """What the model holds now. Leaving it as a context puts all of that back."""

    def __init__(self, model: Any) -> None:
        self._seen: set[int] = set()
        self.objects = list(reachable(roots_of(model), self._seen))
        self._own = [(x, _contents(x)) for x in self.objects if _is_holder(x)]
        self.arrays = [(x, x.copy()) for x in self.objects if _is_small_array(x)]
        parameters = (x for x in self.objects if isinstance(x, torch.nn.Parameter))
        self._trainable = [(x, x.requires_grad) for x in parameters]
        self._globals: list[tuple[Any, list[Any]]] = []
        self._lru_caches: list[tuple[Any, Any]] = []
        # The walk in `watch` ends at the code that runs the model: what called that is not running.
        self._codes: set[CodeType] = {sys._getframe(1).f_code}
        # These may change a global before their first call of PyTorch, when `watch` hears of them.
        forwards = {type(x).forward for x in self.objects if isinstance(x, torch.nn.Module)}
        for function in filter(inspect.isfunction, [getattr(model, "__func__", model), *forwards]):
            if is_users_file(function.__code__.co_filename):
                self._watch(function.__globals__, function.__globals__.get("__name__"), 3)

    def watch(self, frame: FrameType | None) -> None:
        """Note the globals of the running code, before it can store anything there."""
        while frame is not None and frame.f_code not in self._codes:
            self._codes.add(frame.f_code)
            if is_users(frame) and id(frame.f_globals) not in self._seen:
                self._watch(frame.f_globals, frame.f_globals.get("__name__"), 3)
            frame = frame.f_back

    def _watch(self, item: Any, module: str | None, depth: int) -> None:
        kind = type(item)
        if id(item) in self._seen or kind in (FunctionType, str, int, ModuleType):
            return
        if kind is _LRU_CACHE:
            self._lru_caches.append((item, item.cache_info()))
        elif kind in (staticmethod, classmethod):
            self._watch(item.__func__, module, depth)
        elif kind.__module__ == module and kind.__dictoffset__ and not issubclass(kind, type):
            self._watch(vars(item), module, depth)
        elif _is_global_holder(item, module):
            self._seen.add(id(item))
            self._globals.append((item, contents := _contents(item)))
            for part in contents if depth > 1 else ():
                self._watch(part, module, depth - 1)

    def has_changed(self) -> bool:
        holders = self._own + self._globals
        return any(self._changed_arrays()) or any(not _same(_contents(x), y) for x, y in holders)

    def _changed_arrays(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(x, old) for x, old in self.arrays if x.tobytes() != old.tobytes()]

    def holdings(self) -> list[tuple[Any, list[Any], list[Any]]]:
        """Each holder that has changed, with what it held at first and what it holds now."""
        rows = ((x, old, _contents(x)) for x, old in self._own + self._globals)
        return [(holder, old, now) for holder, old, now in rows if not _same(now, old)]

    def holds_symbols(self) -> bool:
        """Whether the model has stored a number that comes from a size or from data."""
        return any(isinstance(x, SYMBOLIC) for *_, now in self.holdings() for x in now)

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *_: Any) -> None:
        for holder, old in self._own:
            if not _same(_contents(holder), old):
                refill(holder, old)
        for array, saved in self._changed_arrays():
            array[...] = saved
        for parameter, was_trainable in self._trainable:
            if parameter.requires_grad != was_trainable:
                parameter.requires_grad = was_trainable
        # Globals belong to more than the model, so only those that kept a tensor are put back.
        for holder, old in self._globals:
            if not _same(now := _contents(holder), old) and self._gained_tensor(now, old):
                with contextlib.suppress(TypeError):  # a built-in class
                    refill(holder, old)
        for cache, before in self._lru_caches:
            if (now := cache.cache_info()).misses > before.misses or now[3] > before[3]:
                cache.cache_clear()

    def _gained_tensor(self, now: list[Any], old: list[Any]) -> bool:
        known = self._seen | set(map(id, old))
        return any(isinstance(x, (torch.Tensor, *SYMBOLIC)) for x in reachable(now, known))


def _is_small_array(item: Any) -> bool:
    return type(item) is np.ndarray and item.flags.writeable and item.size <= ALWAYS_SAVED


def _is_global_holder(item: Any, module: str | None) -> bool:
    if issubclass(type(item), type):
        return item.__module__ == module
    return type(item) in (*_CONTAINERS, collections.defaultdict) and len(item) <= _LARGEST_GLOBAL


def _same(now: list[Any], old: list[Any]) -> bool:
    return len(now) == len(old) and all(map(operator.is_, now, old))

"""Versions of `len`, `int`, `max` and the like that keep a size symbolic.

Python makes the built-in ones return plain numbers, which would fix the size. The stand-ins are put
in the globals of the model's own modules while it is captured, so no other code pays for them.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import math
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from exporter.capture.state import roots_of
from exporter.errors import is_users, is_users_file
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import FakeTensor, patched, real_function

_PLAIN = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}


def _len(item: Any) -> Any:
    return item.shape[0] if isinstance(item, FakeTensor) and item.ndim else len(item)


def _isinstance(item: Any, kinds: Any) -> bool:
    return isinstance(item, kinds) or isinstance(_PLAIN.get(type(item), item), kinds)


def _divmod(a: Any, b: Any) -> Any:
    return (a // b, a % b) if _any_symbolic([a, b]) else divmod(a, b)


def _any_symbolic(items: Any) -> bool:
    return any(isinstance(x, SYMBOLIC) for x in items)


def _extreme(builtin: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def pick(best: Any, item: Any) -> Any:
        if not any(isinstance(x, torch.SymFloat) and not x.node.has_hint() for x in (best, item)):
            return symbolic(best, item)
        wins = item > best if builtin is max else item < best  # with NaN, the first one stays
        return wins.__sym_ite__(item, best)

    def stand_in(*args: Any, **options: Any) -> Any:
        if options or not args:
            return builtin(*args, **options)
        items = list(args[0]) if len(args) == 1 else args
        kinds = {type(_PLAIN.get(type(x), x)) for x in items}
        # With mixed types, the type of the result depends on which one wins.
        if _any_symbolic(items) and kinds in ({int}, {float}):
            return functools.reduce(pick, items)
        return builtin(items)

    return stand_in


class _Conversion(type):
    """The class of the stand-ins for `int` and `float`, which are also used as types."""

    def __call__(cls, *args: Any, **options: Any) -> Any:
        plain = cls.__bases__[0]
        if len(args) != 1 or options:
            return plain(*args, **options)
        number = args[0].item() if isinstance(args[0], FakeTensor) else args[0]
        if isinstance(number, torch.SymBool):
            number = torch.sym_ite(number, 1, 0)
        if isinstance(number, SYMBOLIC):
            return torch.sym_int(number) if plain is int else torch.sym_float(number)
        return plain(number)

    def __instancecheck__(cls, item: Any) -> bool:
        return _isinstance(item, cls.__bases__[0])

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, cls.__bases__[0])

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[0]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[0])


def _real(name: str) -> Callable[..., Any]:
    plain = getattr(math, name)

    def stand_in(*args: Any) -> Any:
        if name == "pow" and _any_symbolic(args):
            return torch.sym_float(args[0]) ** args[1]
        if len(args) == 1 and _any_symbolic(args):
            return real_function(name, plain, torch.sym_float(args[0]))
        return plain(*args)

    return stand_in


def _deciding(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A comparison of sizes that gives the user's code a plain bool, by branching."""

    def stand_in(size: Any, other: Any) -> Any:
        result = compare(size, other)
        is_known = isinstance(result, torch.SymBool) and result.node.has_hint()
        return bool(result) if is_known and is_users(sys._getframe(1)) else result

    return stand_in


_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_MATH = {name: _real(name) for name in ("sqrt", "log", "exp", "pow")}
_ORIGINAL_MATH = {name: getattr(math, name) for name in _MATH}
_COMPARING = {"min": _extreme(min, torch.sym_min), "max": _extreme(max, torch.sym_max)}
_FUNCTIONS = {"len": _len, "isinstance": _isinstance, "divmod": _divmod, **_COMPARING, **_MATH}
# Code such as `dtype=int` can tell these from the real ones, so they go only where needed.
_TYPES = {kind.__name__: _Conversion(kind.__name__, (kind,), {}) for kind in (int, float)}
_STAND_INS = _FUNCTIONS | _TYPES


@functools.lru_cache(1024)
def _globals_used(code: CodeType, offset: int) -> frozenset[str]:
    """The global names on the lines of the instruction at this offset."""
    first, last, *_ = list(code.co_positions())[offset // 2]
    lines = range(first or 0, (last or 0) + 1)
    loads = (x for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    return frozenset(x.argval for x in loads if x.positions and x.positions.lineno in lines)


class StandIns:
    """Which globals get which stand-ins. It learns of more as the model runs."""

    def __init__(self, model: Any) -> None:
        self._wanted: dict[tuple[int, str], dict[str, Any]] = {}
        self._decides_at_once = False
        roots = roots_of(model)
        modules = [x for root in roots if isinstance(root, torch.nn.Module) for x in root.modules()]
        for function in [model, *{type(module).forward for module in modules}]:
            while hasattr(function, "__wrapped__"):
                function = function.__wrapped__
            if hasattr(function, "__globals__") and is_users_file(function.__code__.co_filename):
                self._want(function.__globals__, _FUNCTIONS)

    def __len__(self) -> int:
        return len(self._wanted) + self._decides_at_once

    def _want(self, namespace: dict[str, Any], names: Any) -> None:
        for name in names:
            if namespace.get(name) is _ORIGINAL_MATH.get(name):  # not a name of the module's own
                self._wanted[id(namespace), name] = namespace

    def learn(self, frame: FrameType, is_comparison: bool) -> None:
        """This code asked for a symbolic number's value. A stand-in may spare the question."""
        names = _COMPARING.keys() if is_comparison else _STAND_INS.keys() - {"isinstance"}
        self._want(frame.f_globals, names & _globals_used(frame.f_code, frame.f_lasti))

    def learn_from(self, error: Exception) -> None:
        """`n > 1 and flag` can be the comparison itself, which PyTorch does not take as a bool."""
        self._decides_at_once |= "SymBool" in str(error)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        wanted = [(namespace, name) for (_, name), namespace in self._wanted.items()]
        with contextlib.ExitStack() as patches:
            for name, function in _MATH.items():
                patches.enter_context(patched(math, name, function))
            for name in _COMPARISONS if self._decides_at_once else ():
                deciding = _deciding(getattr(torch.SymInt, name))
                patches.enter_context(patched(torch.SymInt, name, deciding))
            for namespace, name in wanted:
                namespace[name] = _STAND_INS[name]
                patches.callback(_remove, namespace, name)
            yield


def _remove(namespace: dict[str, Any], name: str) -> None:
    if name in _ORIGINAL_MATH:
        namespace[name] = _ORIGINAL_MATH[name]
    else:
        namespace.pop(name, None)

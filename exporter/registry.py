"""The table of lowerings, and the decorators that fill it.

An operator is named as PyTorch names it: `"relu"` is `aten::relu`, `"add.Tensor|Scalar"` is two
overloads of `aten::add`, `"sum.default|dim_IntList"` includes the unnamed one, and
`"mylib::gelu"` is a custom operator.
"""

from __future__ import annotations

import collections
import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from exporter import ops
from exporter.capture.schemas import leaves
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import OpOverload

F = TypeVar("F", bound=Callable[..., Any])
Promotion = Literal["result", "opmath", "common"]
Kind = Literal["lowering", "composite", "decomposition", "parts"]


@dataclass(frozen=True)
class Rule:
    name: str
    operators: tuple[str, ...]
    kind: Kind
    function: Any = None
    since: int = 0
    complex: bool = False
    promote: Promotion | None = None
    meta: Callable[..., Any] | None = None

    @functools.cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.function).parameters)


_RULES: dict[str, list[Rule]] = collections.defaultdict(list)
REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _spell_out(operator: str | OpOverload) -> Iterator[str]:
    if not isinstance(operator, str):
        yield getattr(operator, "default", operator).name()
        return
    packet, _, overloads = operator.partition(".")
    packet = packet if "::" in packet else f"aten::{packet}"
    for overload in overloads.split("|"):
        yield packet if overload in ("", "default") else f"{packet}.{overload}"


def _add(operators: tuple[Any, ...], kind: Kind, function: Any = None, **options: Any) -> None:
    load_families()  # first, so that a user's rule is newer than ours and wins
    names = tuple(name for operator in operators for name in _spell_out(operator))
    label = names[0] + ("[complex]" if options.get("complex") else "")
    label += f"@{options['since']}" if options.get("since") else ""
    rule = Rule(label, names, kind, function, **options)
    for name in names:
        _RULES[name].insert(0, rule)
        _RULES[name].sort(key=lambda rule: (-rule.since, rule.kind != "lowering"))


def lowering(
    *operators: str | OpOverload,
    since: int = 0,
    promote: Promotion | None = None,
    complex: bool = False,
    meta: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Register `function(g, *arguments)`, which emits ONNX nodes and returns their values.

    since: the first opset that it serves. The newest applicable rule is tried first, and one
        that returns NotImplemented passes the call on to the next.
    promote: cast the operands to the result's type, to that type with halves widened to float32
        ("opmath"), or to the type that they have in common.
    complex: the rule serves calls with a complex operand or result, and only those.
    meta: `meta(*arguments)` returns empty tensors like the results, where PyTorch cannot.
    """

    def register(function: F) -> F:
        _add(
            operators,
            "lowering",
            function,
            since=since,
            promote=promote,
            complex=complex,
            meta=meta,
        )
        return function

    return register


def composite(
    *operators: str | OpOverload, since: int = 0, complex: bool = False
) -> Callable[[F], F]:
    """Register `function(*arguments)`, which computes the operator with other PyTorch operators."""

    def register(function: F) -> F:
        _add(operators, "composite", function, since=since, complex=complex)
        return function

    return register


def for_symbolic_sizes(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Register a stand-in for Python functions that would fix a size passed as an argument."""

    def register(function: F) -> F:
        @replaces(*functions)
        def when_symbolic(*args: Any, **kwargs: Any) -> Any:
            given = leaves((args, kwargs))
            if any(isinstance(n, SYMBOLIC) for x in given for n in getattr(x, "shape", [x])):
                return function(*args, **kwargs)
            return NotImplemented

        return function

    return register


def decompose(*operators: str, complex: bool = False) -> None:
    """Export these operators through PyTorch's own decompositions."""
    for operator in operators:
        _add((operator,), "decomposition", complex=complex)


def by_parts(*operators: str) -> None:
    """These operators treat the real and imaginary parts of complex tensors separately."""
    _add(operators, "parts", complex=True)


def replaces(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Stand in for Python functions whose operators cannot take or return a symbolic number."""

    def register(function: F) -> F:
        REPLACEMENTS.update(dict.fromkeys(functions, function))
        return function

    return register


_loading = False


def load_families() -> None:
    global _loading
    if not _loading:
        _loading = True
        for module in pkgutil.iter_modules(ops.__path__):
            importlib.import_module(f"{ops.__name__}.{module.name}")


def rules_for(operator: str, has_opset: Callable[[int], bool], is_complex: bool) -> list[Rule]:
    return [r for r in _RULES.get(operator, ()) if r.complex == is_complex and has_opset(r.since)]


def lowerings() -> list[str]:
    """The names of all lowerings: the first operator that each serves, and its variant."""
    load_families()
    return sorted({rule.name for rules in _RULES.values() for rule in rules})


def operators() -> dict[str, list[str]]:
    """Each PyTorch operator that has a lowering, with the names of its lowerings."""
    load_families()
    return {name: sorted({rule.name for rule in _RULES[name]}) for name in sorted(_RULES)}

"""What an operator's schema says about it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from exporter.torch_private import OpOverload, is_composite, schema_of

#: Options about memory, not values. A rule receives one only if it has a parameter of that name.
STORAGE_OPTIONS = frozenset(
    ["dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"]
)
_SCALAR_OPERANDS = ("self", "other", "exponent", "x", "n")
# These read uninitialised memory or strides, or write without saying so in their schemas.
# Quantisation has to stay visible in the graph.
_NOT_FOLDED = ("empty", "as_strided", "batch_norm", "instance_norm", "fake_quant")


@dataclass(frozen=True)
class Operator:
    name: str
    positional: list[Any]
    keywords: list[Any]
    #: Positions of the arguments that take part in type promotion.
    operands: frozenset[int]
    written: list[str]
    is_view: bool
    is_composite: bool
    is_foldable: bool
    reads_data: bool

    def bind(self, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Every argument, with defaults filled in."""
        rest = self.positional[len(args) :]
        return (
            [*args, *(kwargs.get(a.name, a.default_value) for a in rest)],
            {a.name: kwargs.get(a.name, a.default_value) for a in self.keywords},
        )


def _is_operand(argument: Any) -> bool:
    kind = str(argument.type)
    if kind == "number":
        return argument.name in _SCALAR_OPERANDS
    return "Tensor" in kind and argument.name not in ("condition", "mask", "index", "indices")


@functools.cache
def describe(func: OpOverload) -> Operator:
    arguments = schema_of(func).arguments
    positional = [a for a in arguments if not a.kwarg_only]
    tags = set(func.tags)
    return Operator(
        name=func.name(),
        positional=positional,
        keywords=[a for a in arguments if a.kwarg_only],
        operands=frozenset(i for i, a in enumerate(positional) if _is_operand(a)),
        written=[a.name for a in arguments if a.alias_info is not None and a.alias_info.is_write],
        is_view=func.is_view,
        is_composite=is_composite(func),
        is_foldable=func.namespace in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in tags
        and not any(word in func.__name__ for word in _NOT_FOLDED),
        reads_data=bool(tags & {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}),
    )


def _sibling(func: OpOverload, names: list[str], ignored: list[str]) -> OpOverload | None:
    def signature(op: OpOverload) -> list[Any]:
        kept = [a for a in schema_of(op).arguments if not (a.kwarg_only and a.name in ignored)]
        return [str(a.type) for a in kept if not (a.kwarg_only and a.name in STORAGE_OPTIONS)]

    for name in names:
        packet = getattr(getattr(torch.ops, func.namespace), name, None)
        for overload in packet.overloads() if packet is not None else ():
            other = getattr(packet, overload)
            if not describe(other).written and signature(other) == signature(func):
                return other
    return None


@functools.cache
def functional_form(func: OpOverload) -> OpOverload | None:
    """`add` for `add_` and for `add.out`."""
    name = func.__name__.partition(".")[0]
    name = name.replace("__i", "__", 1) if name.startswith("__i") else name.removesuffix("_")
    return _sibling(func, [f"{name}_functional", name], describe(func).written)


@functools.cache
def view_form(func: OpOverload) -> OpOverload | None:
    """`permute` for `permute_copy`."""
    name = func.__name__.partition(".")[0]
    view = _sibling(func, [name.removesuffix("_copy")], []) if name.endswith("_copy") else None
    return view if view is not None and view.is_view else None


def map_arguments(function: Callable[[Any], Any], kind: Any, item: Any) -> Any:
    """Apply `function` to everything of type `kind` in nested lists, tuples and dicts."""
    if isinstance(item, kind):
        return function(item)
    if isinstance(item, list | tuple):
        mapped = [map_arguments(function, kind, x) for x in item]
        return mapped if isinstance(item, list) else tuple(mapped)
    if isinstance(item, dict):
        return {key: map_arguments(function, kind, x) for key, x in item.items()}
    return item


def leaves(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [leaf for x in item for leaf in leaves(x)]
    return leaves(list(item.values())) if isinstance(item, dict) else [item]

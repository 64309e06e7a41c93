"""All that building a graph asks about an opset, with a record of the answers.

Two opsets, or two releases of ONNX, that give the same answers lead to the same graph.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import onnx
import torch

from exporter.errors import ExportError
from exporter.graph import dtypes


class Operand(NamedTuple):
    dtype: torch.dtype
    #: A number or list, which takes the type that the operator asks for.
    is_literal: bool


class Use(NamedTuple):
    """One use of an operator, without its data."""

    op_type: str
    inputs: tuple[Operand | None, ...]
    outputs: int
    #: The type that an attribute gives the output, as for Cast.
    named_type: torch.dtype | None


class Slot(NamedTuple):
    """The type of an input or output for the caller, and the one in which the node handles it."""

    declared: torch.dtype
    running: torch.dtype


class Typing(NamedTuple):
    inputs: tuple[Slot | None, ...]
    outputs: tuple[Slot, ...]


@dataclass
class Dialect:
    opset: int
    #: Whether the opset is at least this one.
    reached: dict[int, bool] = field(default_factory=dict)
    typings: dict[Use, Typing] = field(default_factory=dict)

    def reaches(self, opset: int) -> bool:
        return self.reached.setdefault(opset, self.opset >= opset)

    def typing(self, use: Use) -> Typing:
        typing = self.typings[use] = _typing(use, self.opset)
        return typing

    def holds_at(self, opset: int) -> bool:
        """Whether the installed ONNX gives the recorded answers at this opset."""
        if any((opset >= asked) != answer for asked, answer in self.reached.items()):
            return False
        try:
            return all(_typing(use, opset) == typing for use, typing in self.typings.items())
        except (ExportError, TypeError):
            return False


def declare_opset(model: onnx.ModelProto, opset: int) -> None:
    """Set the model's standard opset, and the IR version that goes with it."""
    # Between releases, upstream's table often lacks the opset that is being written.
    model.ir_version = onnx.helper.OP_SET_ID_VERSION_MAP.get(("ai.onnx", opset), onnx.IR_VERSION)
    standard = model.opset_import[0] if model.opset_import else model.opset_import.add(domain="")
    standard.version = opset


class _Signature(NamedTuple):
    inputs: list[str]
    outputs: list[str]
    allowed: dict[str, frozenset[torch.dtype]]


@functools.cache
def _signature(op_type: str, opset: int) -> _Signature:
    try:
        schema = onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        raise ExportError(f"ONNX has no {op_type} at opset {opset}") from None
    allowed = {name: frozenset([dtype]) for name, dtype in dtypes.FROM_SCHEMA.items()}
    for constraint in schema.type_constraints:
        names = dtypes.FROM_SCHEMA.keys() & constraint.allowed_type_strs
        allowed[constraint.type_param_str] = frozenset(dtypes.FROM_SCHEMA[n] for n in names)
    return _Signature(
        [p.type_str for p in schema.inputs], [p.type_str for p in schema.outputs], allowed
    )


def _per_position(parameters: list[str], count: int) -> list[str]:
    """The last parameter of a schema may repeat."""
    return parameters[:count] + parameters[-1:] * (count - len(parameters))


def _bind(use: Use, parameters: list[str], signature: _Signature) -> dict[str, torch.dtype]:
    """The type of each type parameter. Values decide it before literals do."""
    given = [(p, x) for p, x in zip(parameters, use.inputs, strict=True) if x is not None]
    bound: dict[str, torch.dtype] = {}
    for parameter, (dtype, is_literal) in sorted(given, key=lambda pair: pair[1].is_literal):
        if is_literal:
            allowed = signature.allowed[parameter]
            bound.setdefault(parameter, next(iter(allowed)) if len(allowed) == 1 else dtype)
        elif bound.setdefault(parameter, dtype) != dtype:
            raise TypeError(f"{use.op_type} got both {bound[parameter]} and {dtype}")
    return bound


@functools.cache
def _typing(use: Use, opset: int) -> Typing:
    signature = _signature(use.op_type, opset)
    parameters = _per_position(signature.inputs, len(use.inputs))
    bound = _bind(use, parameters, signature)
    slots = {parameter: Slot(dtype, dtype) for parameter, dtype in bound.items()}
    if parameters:
        main = parameters[use.op_type == "Where"]
        running = dtypes.runnable(use.op_type, bound[main], signature.allowed[main])
        slots[main] = Slot(bound[main], running)
    inputs = tuple(x and slots[p] for p, x in zip(parameters, use.inputs, strict=True))

    def output(parameter: str) -> Slot:
        if parameter in slots:
            return slots[parameter]
        dtype = _free_type(signature.allowed[parameter], use, inputs[0] if inputs else None)
        return Slot(dtype, dtype)

    return Typing(inputs, tuple(map(output, _per_position(signature.outputs, use.outputs))))


def _free_type(allowed: frozenset[torch.dtype], use: Use, first: Slot | None) -> torch.dtype:
    """The type of an output that shares no type parameter with an input."""
    if len(allowed) == 1:
        return next(iter(allowed))
    if use.named_type is not None:
        return use.named_type
    if first is not None and first.running.is_floating_point:
        return first.running if first.running in allowed else torch.int32
    return torch.float32

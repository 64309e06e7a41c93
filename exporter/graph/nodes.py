"""Emits nodes: types them from ONNX's schemas, widens missing kernels, shares repeats."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import onnx.defs
import torch

from exporter.errors import ExportError
from exporter.graph import dtypes, symbols
from exporter.graph.values import SYMBOLIC, Node, Scope, Value

#: Constant results of up to this many elements are computed during the export.
FOLD_LIMIT = 1024
_NOT_REPEATABLE = ("Random", "Bernoulli", "Multinomial", "Dropout", "If", "Loop", "Scan")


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


def _natural_dtype(data: Any) -> torch.dtype:
    if isinstance(data, list | tuple):
        return _natural_dtype(data[0]) if data else torch.int64
    if isinstance(data, np.ndarray | np.generic | torch.Tensor):
        return torch.as_tensor(data).dtype
    if isinstance(data, bool | torch.SymBool):
        return torch.bool
    return torch.float32 if isinstance(data, float | torch.SymFloat) else torch.int64


class Nodes:
    """The state of one graph under construction."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.main = self.scope = Scope()
        self.constants: dict[str, torch.Tensor] = {}
        #: For each symbol, a function that emits its value as a vector of length 1.
        self.symbols: dict[Any, Any] = {}
        self.active_lowerings: tuple[str, ...] = ()
        self._literals: dict[Any, Value] = {}
        self._serial = itertools.count()

    def value(self, dtype: torch.dtype, shape: Sequence[Any] | None = None) -> Value:
        """A new name. The final, readable names are given when the model is written."""
        sizes = None if shape is None else tuple(shape)
        return Value(cast(Any, self), f"%{next(self._serial)}", dtype, sizes)

    def weight(self, tensor: torch.Tensor) -> Value:
        """An initializer that refers to `tensor` without copying it."""
        value = self.value(tensor.dtype, tensor.shape)
        value.const = self.constants[value.name] = tensor
        return value

    def const(self, data: Any, dtype: torch.dtype | None = None) -> Value:
        """A number, list, array or tensor as a value. Numbers and flat lists may be symbolic."""
        if isinstance(data, Value):
            return self.cast(data, dtype or data.dtype)
        dtype = dtype or _natural_dtype(data)
        if isinstance(data, SYMBOLIC):
            return self.cast(symbols.scalar(self, data), dtype)
        if isinstance(data, list | tuple) and any(isinstance(x, (*SYMBOLIC, Value)) for x in data):
            return symbols.vector(self, data, dtype)
        if isinstance(data, torch.Tensor):
            tensor = data.to(dtype)
            if tensor.numel() > FOLD_LIMIT:
                return self.weight(tensor)
            key: tuple[Any, ...] = (dtype, tensor.shape, repr(tensor.tolist()))
        else:
            # Through the widest type, so that out-of-range integers wrap as they do in PyTorch.
            array = np.array(data)
            key = (dtype, array.shape, array.dtype.char, array.tobytes())
            if key in self._literals:
                return self._literals[key]
            tensor = torch.from_numpy(array).to(dtype)
        if key not in self._literals:
            self._literals[key] = self.weight(tensor)
        return self._literals[key]

    def cast(self, x: Value, dtype: torch.dtype) -> Value:
        if x.dtype == dtype:
            return x
        if x.const is not None and x.const.numel() <= FOLD_LIMIT:
            return self.const(x.const, dtype)
        if x.dtype.is_complex != dtype.is_complex:
            raise ExportError("complex tensors are not supported here")
        (result,) = self.emit("Cast", [x], [dtype], {"to": dtypes.onnx_type(dtype)})
        return result.shaped(x.sizes)

    def op(self, op_type: str, *inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
        """Emit a standard operator. Returns one value, or a list when `outputs` is given.

        An input may be a value, None, or anything `const` takes, which then gets the type that
        the schema asks for. An attribute that is None is left out.
        """
        signature = _signature(op_type, self.opset)
        parameters = _per_position(signature.inputs, len(inputs))
        bound: dict[str, torch.dtype] = {}
        for parameter, x in zip(parameters, inputs, strict=True):
            if isinstance(x, Value):
                dtype = dtypes.stored(x.dtype)
                if bound.setdefault(parameter, dtype) != dtype:
                    raise TypeError(f"{op_type} got both {bound[parameter]} and {dtype}")
        values: list[Value | None] = []
        for parameter, x in zip(parameters, inputs, strict=True):
            if x is not None and not isinstance(x, Value):
                if parameter not in bound:
                    allowed = signature.allowed[parameter]
                    bound[parameter] = (
                        next(iter(allowed)) if len(allowed) == 1 else _natural_dtype(x)
                    )
                x = self.const(x, bound[parameter])
            values.append(x)

        running = dict(bound)
        if values:
            main = parameters[op_type == "Where"]
            running[main] = dtypes.runnable(op_type, bound[main], signature.allowed[main])
            if running[main] != bound[main]:
                values = [
                    self.cast(x, running[main]) if x is not None and parameter == main else x
                    for parameter, x in zip(parameters, values, strict=True)
                ]
        if op_type in ("MatMul", "AveragePool"):
            values = [self._unfusable(op_type, x) for x in values]
        attributes = {name: x for name, x in attributes.items() if x is not None}
        produced = _per_position(signature.outputs, outputs or 1)
        types = [
            running.get(p) or _free_type(signature.allowed[p], values, attributes) for p in produced
        ]
        results = [
            self.cast(result, bound.get(parameter, result.dtype))
            for parameter, result in zip(
                produced, self.emit(op_type, values, types, attributes), strict=True
            )
        ]
        return results[0] if outputs is None else results

    def _unfusable(self, op_type: str, x: Any) -> Value:
        """Separate the pairs of nodes that some releases of onnxruntime fuse wrongly."""
        source = None if x.node is None else x.node.op_type
        is_float64_product = op_type == "MatMul" and x.dtype == torch.float64
        if (source, op_type) == ("Pad", "AveragePool") or (
            is_float64_product and source in ("Transpose", "Mul", "Div")
        ):
            return self.op("Reshape", x, self.op("Shape", x), allowzero=1)
        return x

    def emit(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        types: Sequence[torch.dtype],
        attributes: dict[str, Any],
        domain: str = "",
    ) -> list[Value]:
        """Append a node exactly as given, unless an identical one is in reach."""
        key = None
        if not domain and not op_type.startswith(_NOT_REPEATABLE):
            names = tuple(None if x is None else x.name for x in inputs)
            settings = [
                x.tolist() if isinstance(x, torch.Tensor) else x for x in attributes.values()
            ]
            key = (op_type, names, tuple(types), tuple(attributes), repr(settings))
            if (earlier := self.recall(key)) is not None:
                return earlier
        results = [self.value(dtype) for dtype in types]
        outputs = [result.name for result in results]
        node = Node(op_type, domain, inputs, outputs, attributes, self.scope, self.active_lowerings)
        for result in results:
            result.node = node
        self.scope.nodes.append(node)
        if key is not None:
            self.scope.memo[key] = results
        return results

    def recall(self, key: Any) -> Any:
        scope: Scope | None = self.scope
        while scope is not None:
            if key in scope.memo:
                return scope.memo[key]
            scope = scope.parent
        return None


def _free_type(
    allowed: frozenset[torch.dtype], inputs: Sequence[Value | None], attributes: dict[str, Any]
) -> torch.dtype:
    """The type of an output that shares no type parameter with an input."""
    if len(allowed) == 1:
        return next(iter(allowed))
    for name in ("to", "dtype", "output_datatype"):
        if name in attributes:
            code = attributes[name]
            return code if isinstance(code, torch.dtype) else dtypes.FROM_ONNX[code]
    if "value" in attributes:
        return attributes["value"].dtype
    if inputs and inputs[0] is not None and inputs[0].dtype.is_floating_point:
        return inputs[0].dtype if inputs[0].dtype in allowed else torch.int32
    return torch.float32

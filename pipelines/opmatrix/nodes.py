"""One node with its inputs, run on its own in either runtime."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from pipelines.opmatrix import runtimes
from pipelines.opmatrix.cases import OLDEST
from pipelines.opmatrix.compare import Fault, fault_of

Outputs = list[np.ndarray]


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The node, and every node in its subgraphs."""
    yield node
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from nested(inner)


@dataclass(frozen=True)
class Call:
    node: onnx.NodeProto
    #: Every value in scope, by name.
    values: Mapping[str, np.ndarray]
    opset: int

    def input(self, position: int) -> Any:
        """None for an input that is left out."""
        name = self.node.input[position] if position < len(self.node.input) else ""
        return self.values[name] if name else None

    @property
    def x(self) -> np.ndarray:
        return self.input(0)

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def run(self, runtime: str, device: str = "cpu") -> Outputs | Fault:
        read = {name for node in nested(self.node) for name in node.input if name in self.values}
        types = tuple((name, self.values[name].dtype) for name in sorted(read))
        try:
            run = _load(runtime, self.node.SerializeToString(), types, self.opset, device)
            return [np.asarray(output) for output in run(self.values)]
        except Exception as error:
            return fault_of(error)

    def second_opinion(self, runtime: str, device: str = "cpu") -> Outputs | Fault:
        """From the other runtime. If onnxruntime lags, it is asked about an older version."""
        if runtime == "onnxruntime":
            return self.run("reference")
        for opset in (min(self.opset, runtimes.runtime_opset()), OLDEST):
            answer = replace(self, opset=opset).run("onnxruntime", device)
            if not isinstance(answer, Fault):
                break
        return answer


@functools.lru_cache(maxsize=512)
def _load(
    runtime: str, node: bytes, types: tuple[tuple[str, Any], ...], opset: int, device: str
) -> runtimes.Run:
    model = runtimes.empty_model(opset)
    model.graph.node.add().ParseFromString(node)
    for name, dtype in types:
        element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        model.graph.input.add(name=name).type.tensor_type.elem_type = element
    for name in filter(None, model.graph.node[0].output):
        model.graph.output.add(name=name)
    return runtimes.load(runtime, model, device)

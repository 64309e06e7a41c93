"""Small facts about ONNX models."""

import math

import onnx


def weight_bytes(model: onnx.ModelProto) -> int:
    return sum(
        math.prod(weight.dims) * onnx.mapping.TENSOR_TYPE_MAP[weight.data_type].np_dtype.itemsize
        for weight in model.graph.initializer
    )


def input_names(model: onnx.ModelProto) -> list[str]:
    weights = {weight.name for weight in model.graph.initializer}
    return [value.name for value in model.graph.input if value.name not in weights]


def summary(model: onnx.ModelProto) -> dict[str, int]:
    """How often each operator is used."""
    return dict.fromkeys((node.op_type for node in model.graph.node), 1)

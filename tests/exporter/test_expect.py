"""Snapshots of small graphs. Refresh: EXPECTTEST_ACCEPT=1 pytest tests/exporter/test_expect.py"""

from pathlib import Path

import expecttest
import onnx
import pytest
import torch
from torch import nn

import exporter

F = nn.functional


def folded_and_pruned(x):
    x.sin()
    return x.t().t() * (torch.arange(3) + 1).float().flip(0)


def write_through_view(x):
    y = x + 1
    y[:, 1:].mul_(2)
    return y


def heads(x):
    x = x.view(*x.shape[:2], 2, 4).transpose(1, 2)
    return F.scaled_dot_product_attention(x, x, x).transpose(1, 2).flatten(2)


CASES = {
    "conv_block": (
        nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(True)).eval(),
        (1, 3, 8, 8),
        [],
    ),
    "mlp": (nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU()), (2, 8), ["batch"]),
    "attention": (heads, (2, 5, 8), ["batch", "length"]),
    "gru": (nn.GRU(8, 8), (5, 2, 8), ["length", "batch"]),
    "folded_and_pruned": (folded_and_pruned, (2, 3), []),
    "write_through_view": (write_through_view, (2, 3), []),
    "to_uint8": (lambda x: x.to("cpu").to(torch.uint8), (2, 3), []),
    "full": (lambda x: torch.full(x.shape, x.sum()), (2, 3), ["batch"]),
    "cond": (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), (2, 3), []),
}


def describe(graph, constants):
    """Our own printer: onnx's changes between releases, and prints whole weights."""

    def typed(info):
        tensor = info.type.tensor_type
        shape = ", ".join(d.dim_param or str(d.dim_value) for d in tensor.shape.dim)
        kind = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
        return f"{info.name}: {kind}" + (f"[{shape}]" if tensor.HasField("shape") else "")

    yield f"({', '.join(map(typed, graph.input))}) -> ({', '.join(map(typed, graph.output))})"
    for node in graph.node:
        arguments, bodies = [constants.get(name, name or "None") for name in node.input], []
        for attribute in node.attribute:
            value = onnx.helper.get_attribute_value(attribute)
            if isinstance(value, onnx.GraphProto):
                bodies += describe(value, constants)
            elif isinstance(value, onnx.TensorProto):
                arguments.append(f"{attribute.name}={onnx.numpy_helper.to_array(value).tolist()}")
            else:
                arguments.append(
                    f"{attribute.name}={value:g}"
                    if isinstance(value, float)
                    else f"{attribute.name}={value}"
                )
        yield f"  {', '.join(node.output)} = {node.op_type}({', '.join(arguments)})"
        yield from (f"    {line}" for line in bodies)


@pytest.mark.parametrize("name", CASES)
def test_graph(name):
    model, shape, dynamic = CASES[name]
    graph = exporter.export(
        model, torch.ones(shape), dynamic_shapes=[dict(enumerate(dynamic))]
    ).graph
    constants = {
        x.name: str(onnx.numpy_helper.to_array(x).tolist())
        for x in graph.initializer
        if x.name.startswith("const_")
    }
    text = "\n".join(describe(graph, constants)) + "\n"
    path = Path(__file__).with_name("expect") / f"{name}.txt"
    if expecttest.ACCEPT:
        path.write_text(text)
    assert text == path.read_text()

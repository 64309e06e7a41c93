"""Runs an exported model and compares it with eager PyTorch."""

from __future__ import annotations

import copy
from typing import Any

import onnx
import onnxruntime
import torch

import exporter
from exporter.capture import trees


def tensors(tree: Any) -> list[torch.Tensor]:
    found = [
        torch.as_tensor(x)
        for _, x in trees.flatten(tree)
        if isinstance(x, torch.Tensor | int | float)
    ]
    return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in found]


def session(model: onnx.ModelProto | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model: Any, inputs: Any) -> list[torch.Tensor]:
    loaded = model if isinstance(model, onnxruntime.InferenceSession) else session(model)
    given = tensors([x for _, x in trees.flatten(inputs) if isinstance(x, torch.Tensor)])
    feeds = {
        info.name: x.detach().contiguous().numpy()
        for info, x in zip(loaded.get_inputs(), given, strict=True)
    }
    return [torch.from_numpy(x) for x in loaded.run(None, feeds)]


def assert_matches(model: Any, eager: Any, args: Any = (), kwargs: Any = None) -> None:
    actual = run(model, (args, kwargs))
    args, kwargs = copy.deepcopy((args, kwargs or {}))
    with torch.no_grad():
        expected = tensors(eager(*args, **kwargs))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)


def check(eager: Any, *args: Any, also: Any = (), **options: Any) -> onnx.ModelProto:
    """Export with `args`, then compare at those and at each tuple of arguments in `also`."""
    model = exporter.export(eager, args, **options)
    onnx.checker.check_model(model, full_check=True)
    loaded = session(model)
    for inputs in (args, *also):
        assert_matches(loaded, eager, inputs, options.get("kwargs"))
    return model


def op_types(model: onnx.ModelProto) -> list[str]:
    return [node.op_type for node in model.graph.node]

"""`feed`: turns a model's own arguments into the inputs of its exported graph."""

from __future__ import annotations

import enum
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch

from exporter.capture import trees
from exporter.capture.call import Signature, positional
from exporter.capture.transcript import digest
from exporter.errors import ExportError
from exporter.graph import weights

_KEY = "exporter.arguments"


def _dotted(path: trees.Path) -> str:
    return ".".join(map(str, path))


def _spelled(constant: Any) -> str | None:
    """A constant as the file keeps it. Texts and arrays are hashed: they may be private."""
    if isinstance(constant, str):
        return digest(np.array(constant))
    if isinstance(constant, np.ndarray):
        return digest(constant)
    if isinstance(constant, np.generic):
        constant = constant.item()
    is_plain = constant is None or isinstance(constant, int | float | enum.Enum | torch.dtype)
    return str(constant) if is_plain else None


def describe_arguments(
    model: onnx.ModelProto,
    signature: Signature,
    sources: Sequence[Sequence[trees.Path]],
    constants: Mapping[trees.Path, Any],
) -> None:
    """Note in the model which arguments fill each of its first inputs, and which were constant."""
    inputs = zip(model.graph.input, sources, strict=False)
    spelled = {_dotted(path): _spelled(x) for path, x in constants.items()}
    description = {
        "signature": signature,
        "inputs": {info.name: [*map(_dotted, paths)] for info, paths in inputs},
        "constants": {path: text for path, text in spelled.items() if text is not None},
    }
    model.metadata_props.add(key=_KEY, value=json.dumps(description))


def feed(
    onnx_model: onnx.ModelProto, args: Any, kwargs: Mapping[str, Any] | None = None
) -> dict[str, np.ndarray]:
    """The graph's inputs, by name, for a call of the original model with these arguments.

    Raises `ExportError` if the graph cannot serve them, as when a constant has another value.
    """
    stored = next((x.value for x in onnx_model.metadata_props if x.key == _KEY), None)
    if stored is None:
        raise ExportError("the model does not describe its arguments; export it again")
    description = json.loads(stored)
    inputs, constants = description["inputs"], description["constants"]
    expected = {path for paths in inputs.values() for path in paths}
    given = _leaves(Signature(*description["signature"]), positional(args), kwargs, expected)
    if missing := expected - given.keys():
        raise ExportError(f"the model requires {min(missing)}, which the arguments lack")
    for path, x in given.items():
        if path in constants and (torch.is_tensor(x) or _spelled(x) != constants[path]):
            raise ExportError(f"the model requires {path} as at the export: {constants[path]}")
        if torch.is_tensor(x) and path not in expected:
            raise ExportError(f"the model was exported without {path}, and requires it left out")
    return {name: _one_array(given, paths) for name, paths in inputs.items()}


def _leaves(signature: Signature, args: Any, kwargs: Any, expected: set[str]) -> dict[str, Any]:
    def bound(args: Any, kwargs: Any) -> dict[str, Any]:
        return {_dotted(x.path): x.value for x in trees.walk(signature.bind(args, kwargs))}

    found = bound(args, kwargs or {})
    if not kwargs and args and isinstance(args[-1], dict) and not expected <= found.keys():
        return bound(args[:-1], args[-1])  # as for `export`, it holds keyword arguments
    return found


def _one_array(given: Mapping[str, Any], paths: list[str]) -> np.ndarray:
    first, *others = paths
    for other in others:
        if given[other] != given[first]:
            raise ExportError(f"the model requires {other} to equal {first}, as at the export")
    return to_array(torch.as_tensor(given[first]))


def to_array(tensor: torch.Tensor) -> np.ndarray:
    """A copy, with a complex number as a pair."""
    if tensor.is_floating_point() and tensor.itemsize <= 2 and tensor.dtype != torch.float16:
        return onnx.numpy_helper.to_array(weights.inline("", tensor))  # numpy lacks the type
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy().copy()

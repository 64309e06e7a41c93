"""`feed`: turns a model's own arguments into the inputs of its exported graph."""

from __future__ import annotations

import enum
import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import torch

from exporter.capture import trees
from exporter.capture.call import Call, Signature, positional
from exporter.capture.transcript import digest
from exporter.errors import ExportError
from exporter.graph import weights

_KEY = "exporter.arguments"
_PLAIN = (type(None), int, float, complex, slice, range, enum.Enum, torch.dtype)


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
    if inspect.isroutine(constant) or inspect.isclass(constant):
        return getattr(constant, "__qualname__", constant.__name__)
    if isinstance(constant, set | frozenset):
        return digest(np.array(sorted(str(_spelled(x)) for x in constant)))
    return str(constant) if isinstance(constant, _PLAIN) else None


def _settings(arguments: Mapping[str, Any]) -> dict[str, str | None]:
    """The Python values that are arguments, or in their lists and dicts, as the file keeps them."""
    leaves = (x for x in trees.walk(dict(arguments)) if not (x.owners or torch.is_tensor(x.value)))
    return {_dotted(x.path): _spelled(x.value) for x in leaves}


def describe_arguments(
    model: onnx.ModelProto,
    call: Call,
    sources: Sequence[Sequence[trees.Path]],
    constants: Mapping[trees.Path, Any],
) -> None:
    """Note in the model which arguments fill each of its first inputs, and which were constant."""
    inputs = zip(model.graph.input, sources, strict=False)
    spelled = {_dotted(path): _spelled(x) for path, x in constants.items()}
    description = {
        "signature": call.signature,
        "inputs": {info.name: [*map(_dotted, paths)] for info, paths in inputs},
        "constants": {path: text for path, text in spelled.items() if text is not None},
        "settings": _settings(call.defaults | call.arguments),
        "defaults": {name: _settings({name: x}) for name, x in call.defaults.items()},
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
    arguments = _bound(Signature(*description["signature"]), positional(args), kwargs, expected)
    given = _leaves(arguments)
    if missing := expected - given.keys():
        raise ExportError(f"the model requires {min(missing)}, which the arguments lack")
    for path, x in given.items():
        if path in constants and (torch.is_tensor(x) or _spelled(x) != constants[path]):
            raise ExportError(f"the model requires {path} as at the export: {constants[path]}")
        if torch.is_tensor(x) and path not in expected:
            raise ExportError(f"the model was exported without {path}, and requires it left out")
    _compare_settings(description, arguments, expected)
    return {name: _one_array(given, paths) for name, paths in inputs.items()}


def _leaves(arguments: dict[str, Any]) -> dict[str, Any]:
    return {_dotted(x.path): x.value for x in trees.walk(arguments)}


def _bound(signature: Signature, args: Any, kwargs: Any, expected: set[str]) -> dict[str, Any]:
    found = signature.bind(args, kwargs or {})
    if kwargs or not args or not isinstance(args[-1], dict):
        return found
    # As for `export`, a last dict may hold keyword arguments.
    are_parameters = args[-1].keys() <= set(signature.names[len(args) - 1 :])
    is_keywords = are_parameters or not expected <= _leaves(found).keys()
    return signature.bind(args[:-1], args[-1]) if is_keywords else found


def _compare_settings(description: Any, arguments: dict[str, Any], inputs: set[str]) -> None:
    """A value that is added or left out changes the call as much as one that differs."""
    exported, given = description["settings"], _settings(arguments)
    for name, default in description["defaults"].items():
        given |= {} if name in arguments else default
    for path in sorted((exported.keys() | given.keys()) - inputs):
        wanted = exported.get(path, "None")
        if given.get(path, "None") != wanted:
            raise ExportError(f"the model requires {path} as at the export: {wanted}")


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

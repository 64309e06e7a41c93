"""Runs a model once under the recorder."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from exporter.capture import mutation, trees
from exporter.capture.dimensions import Axes, Dimension, Dimensions, Trial, input_name, strides_like
from exporter.capture.python_calls import PythonCalls
from exporter.capture.recorder import Recorder, explain
from exporter.capture.transcript import Transcript
from exporter.errors import ExportError, location_of
from exporter.graph.builder import Graph
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import exporting


@dataclass(frozen=True)
class Call:
    """A model and its example inputs, each under the name of the parameter that takes it."""

    model: Callable[..., Any]
    arguments: dict[str, Any]
    positional: int

    @classmethod
    def of(cls, model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        names: list[str] = []
        rest = "input"
        with contextlib.suppress(ValueError):  # built-in functions have no signature
            for parameter in inspect.signature(
                getattr(model, "forward", model)
            ).parameters.values():
                if parameter.kind is parameter.VAR_POSITIONAL:
                    rest = parameter.name
                    break
                names.append(parameter.name)
        names += [f"{rest}_{i}" for i in range(len(args) - len(names))]
        positional = dict(zip(names, args, strict=False))
        if repeated := positional.keys() & kwargs.keys():
            raise ExportError(f"{min(repeated)!r} is given in both args and kwargs")
        return cls(model, {**positional, **kwargs}, len(args))

    def run(self, arguments: Mapping[str, Any]) -> Any:
        items = list(arguments.items())
        return self.model(
            *(x for _, x in items[: self.positional]), **dict(items[self.positional :])
        )


@dataclass(frozen=True)
class Program:
    recorder: Recorder
    dimensions: list[Dimension]
    input_names: list[str]
    output_names: list[str]
    trial: Trial
    transcript: Transcript


def capture(
    call: Call, axes: Mapping[trees.Path, Axes], opset: int, fold_constants: bool, trial: Trial
) -> Program:
    g = Graph(opset)
    recorder = Recorder(g, fold_constants)
    dimensions = Dimensions(g, recorder.sizes, trial)
    transcript = recorder.transcript
    input_names, output_names = [], []

    def graph_input(path: trees.Path, leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        if leaf.layout != torch.strided or leaf.is_nested:
            raise ExportError("only dense tensors are supported")
        input_names.append(input_name(path))
        value = dimensions.input(input_names[-1], leaf, axes.get(path, {}))
        g.main.inputs.append(value)
        return recorder.adopt(leaf, value, strides_like(leaf, value.shape))

    with _state_restored(call.model), recorder.sizes.current(), exporting():
        arguments = trees.map_leaves(graph_input, call.arguments)
        transcript.note(None, (), {}, [leaf for _, leaf in trees.flatten(arguments)])
        try:
            with PythonCalls(recorder), recorder:
                results = call.run(arguments)
        except Exception as error:
            if recorder.sizes.refusal is None:
                reason = f"the model raised {explain(error)}"
                raise ExportError(reason, location=location_of(error)) from error
        if recorder.sizes.refusal is not None:
            raise recorder.sizes.refusal
        with recorder.operator("the model's outputs"):
            transcript.note(None, trees.flatten(results), {}, None)
            for path, leaf in trees.flatten(results):
                if isinstance(leaf, torch.Tensor):
                    g.main.outputs.append(recorder.read(leaf))
                elif isinstance(leaf, (bool, int, float, *SYMBOLIC)):
                    g.main.outputs.append(g.const(leaf))
                elif leaf is None or isinstance(leaf, str):
                    continue
                else:
                    raise ExportError(f"a {type(leaf).__name__} cannot be an output of a graph")
                named = path and isinstance(path[0], str)
                output_names.append("_".join(map(str, path if named else ("output", *path))))
    if not output_names:
        raise ExportError("the model returns no tensor")
    mutation.check_shared_memory(recorder)
    return Program(
        recorder, list(dimensions.by_name.values()), input_names, output_names, trial, transcript
    )


@contextlib.contextmanager
def _state_restored(model: Any) -> Iterator[None]:
    """Undo what `forward` stores on its modules, which would be fake tensors."""
    owner = getattr(model, "__self__", model)
    modules = owner.modules() if isinstance(owner, torch.nn.Module) else ()
    saved: list[tuple[Any, Any]] = []
    for module in modules:
        state = vars(module)
        for container in (state, *state.values()):
            if isinstance(container, dict | list):
                saved.append((container, container.copy() if container else ()))
    try:
        yield
    finally:
        for container, contents in saved:
            if isinstance(container, list):
                container[:] = contents
            elif container or contents:
                container.clear()
                container.update(contents)

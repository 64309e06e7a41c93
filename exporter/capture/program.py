"""Runs a model once under the recorder."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from exporter.capture import mutation, state, trees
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
    #: The name of the `*args` parameter, whose inputs are numbered after it.
    rest: str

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
        return cls(model, {**positional, **kwargs}, len(args), rest)

    def spread(self, dynamic_shapes: Any) -> Any:
        """`torch.export` takes one entry for all of `*args`; give each of them its own."""
        names = [
            x for x in list(self.arguments)[: self.positional] if x.startswith(f"{self.rest}_")
        ]
        if not names:
            return dynamic_shapes
        if isinstance(dynamic_shapes, Mapping) and self.rest not in self.arguments:
            shapes = dict(dynamic_shapes)
            group = shapes.get(self.rest)
            if isinstance(group, list | tuple) and len(group) == len(names):
                shapes |= zip(names, shapes.pop(self.rest), strict=True)
            return shapes
        start = self.positional - len(names)
        if (
            isinstance(dynamic_shapes, list | tuple)
            and len(dynamic_shapes) == len(self.arguments) - len(names) + 1 < len(self.arguments)
            and isinstance(group := dynamic_shapes[start], list | tuple)
        ):
            return [*dynamic_shapes[:start], *group, *dynamic_shapes[start + 1 :]]
        return dynamic_shapes

    def run(self, arguments: Mapping[str, Any]) -> Any:
        items = list(arguments.items())
        return self.model(
            *(x for _, x in items[: self.positional]), **dict(items[self.positional :])
        )


def split_keywords(model: Any, args: Sequence[Any]) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """As for `torch.onnx.export`, a last dict holds keyword arguments, if the model takes them."""
    if args and isinstance(args[-1], dict):
        with contextlib.suppress(TypeError, ValueError):
            inspect.signature(getattr(model, "forward", model)).bind(*args[:-1], **args[-1])
            return args[:-1], args[-1]
    return args, {}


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

    with state.restored(call.model), recorder.sizes.current(), exporting():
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
                    recorder.note_reads(leaf)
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

"""`export`, and `trace`, which also says which lowerings made the model."""

from __future__ import annotations

import functools
import io
import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import onnx
import torch

from exporter import registry
from exporter.capture import exported_program, guards
from exporter.capture.aliases import slot_of
from exporter.capture.dimensions import Trial, automatic_ones, declared_axes
from exporter.capture.program import Call, Program, capture, split_keywords
from exporter.errors import ExportError
from exporter.graph import proto, weights
from exporter.graph.dialect import Dialect

MIN_OPSET = 17
#: Has Gelu, and every onnxruntime since 1.17 loads it.
DEFAULT_OPSET = 20

File = str | os.PathLike[str] | IO[bytes] | None


@dataclass(frozen=True)
class Trace:
    model: onnx.ModelProto
    #: Each lowering that ran, with the ONNX operators that it left in the model.
    lowerings: dict[str, set[str]]
    #: What the graph depends on in its opset.
    dialect: Dialect


def export(
    model: Any,
    args: Any = (),
    f: File = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    opset_version: int | None = None,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    custom_opsets: Mapping[str, int] | None = None,
    external_data: bool | None = None,
) -> onnx.ModelProto:
    """Export a module, a function or an ExportedProgram, and write it to `f` if that is given.

    The arguments mean what they mean to `torch.onnx.export`. Raises `ExportError` for whatever
    cannot be exported faithfully.
    """
    return trace(
        model,
        args,
        f,
        kwargs=kwargs,
        opset_version=opset_version,
        dynamic_shapes=dynamic_shapes,
        input_names=input_names,
        output_names=output_names,
        custom_opsets=custom_opsets,
        external_data=external_data,
    ).model


def trace(
    model: Any,
    args: Any = (),
    f: File = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    opset_version: int | None = None,
    dynamic_shapes: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    custom_opsets: Mapping[str, int] | None = None,
    external_data: bool | None = None,
    fold_constants: bool = True,
) -> Trace:
    """Like `export`. With `fold_constants=False`, operators on constants are lowered too."""
    registry.load_families()
    opset = DEFAULT_OPSET if opset_version is None else opset_version
    newest = onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not MIN_OPSET <= opset <= newest:
        raise ExportError(
            f"opset_version must be {MIN_OPSET} to {newest} with the installed onnx, not {opset!r}"
        )
    for domain, version in (custom_opsets or {}).items():
        if not isinstance(version, int) or version < 1:
            raise ExportError(f"custom_opsets[{domain!r}] must be 1 or more, not {version!r}")
    is_path = isinstance(f, str | os.PathLike) and f != ""
    if not (f is None or is_path or (hasattr(f, "write") and not isinstance(f, io.TextIOBase))):
        raise ExportError(f"f must be a path or a binary file, not {f!r}")
    args = args if isinstance(args, tuple | list) else () if args is None else (args,)
    if isinstance(model, torch.export.ExportedProgram):
        call, axes = exported_program.unpack(model, args, kwargs or {})
    elif isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise ExportError("TorchScript hides branches on sizes; export the original module")
    elif callable(model):
        if not kwargs:
            args, kwargs = split_keywords(model, args)
        call = Call.of(model, args, kwargs)
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):
            dynamic_shapes = dynamic_shapes.dynamic_shapes(model, tuple(args), dict(kwargs))
        axes = declared_axes(call.arguments, call.spread(dynamic_shapes))
    else:
        raise ExportError(f"the model must be a module or a function, not a {type(model).__name__}")
    run = functools.partial(capture, call, axes, opset, fold_constants)
    try:
        program = guards.guarded(run, Trial())
    except ExportError:
        # A dynamic size is not broadcast, so a Dim.AUTO whose example is 1 may have to be static.
        if not (ones := automatic_ones(call.arguments, axes)):
            raise
        program = guards.guarded(run, Trial(dict.fromkeys(ones, 1), ones))
    g = program.recorder.g

    inputs, outputs = _names(program, input_names or (), output_names or ())
    writer = proto.Writer(g, {d.symbol: d.name for d in program.dimensions})
    result = writer.model(inputs, outputs, _weight_names(call.model, program), custom_opsets or {})
    weights.attach(result, writer.initializers, f, external_data)
    emitted: dict[str, set[str]] = {name: set() for name in program.recorder.lowerings_run}
    for node in proto.all_nodes(g.main):
        for name in emitted.keys() & node.lowerings:
            emitted[name].add(f"{node.domain}::{node.op_type}" if node.domain else node.op_type)
    return Trace(result, emitted, g.dialect)


def _names(
    program: Program, inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The given names, then default ones that differ from them and from each other."""
    taken = {*inputs, *outputs}
    if isinstance(inputs, str) or isinstance(outputs, str) or "" in taken:
        raise ExportError("input_names and output_names must be lists of names")
    if len(taken) < len(inputs) + len(outputs):
        raise ExportError("input_names and output_names must all differ")

    def complete(given: Sequence[str], defaults: list[str], kind: str) -> list[str]:
        if len(given) > len(defaults):
            raise ExportError(f"{len(given)} {kind}_names given for {len(defaults)} {kind}s")
        names = list(given)
        for stem in defaults[len(given) :]:
            spellings = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(1)))
            names.append(next(name for name in spellings if name not in taken))
            taken.add(names[-1])
        return names

    return complete(inputs, program.input_names, "input"), complete(
        outputs, program.output_names, "output"
    )


def _weight_names(model: Any, program: Program) -> dict[str, str]:
    if not isinstance(model, torch.nn.Module):
        return {}
    used = program.recorder.weights
    named = itertools.chain(model.named_parameters(), model.named_buffers())
    slots = {name: slot_of(used[id(x)]) for name, x in named if id(x) in used}
    return {slot.value.name: name for name, slot in slots.items() if slot.version == 0}

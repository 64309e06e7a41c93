"""Takes a `torch.export.ExportedProgram` as the model, with the dynamic sizes that it has."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from exporter.capture import trees
from exporter.capture.call import Call
from exporter.capture.dimensions import Axes
from exporter.errors import ExportError
from exporter.torch_private import expression


def unpack(
    program: torch.export.ExportedProgram, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Call, dict[trees.Path, Axes]]:
    if program.example_inputs is not None:
        example_args, example_kwargs = program.example_inputs
        if not args and not kwargs:
            args, kwargs = example_args, example_kwargs
        kwargs = {name: kwargs[name] for name in example_kwargs if name in kwargs} | dict(kwargs)
    module: Any = program.module(check_guards=False)
    module.validate_inputs = False  # its checks cannot take symbolic sizes; ours follow
    call = Call.of(module, args, kwargs)

    inputs = set(program.graph_signature.user_inputs)
    fakes = [n.meta["val"] for n in program.graph.find_nodes(op="placeholder") if n.name in inputs]
    fakes = [x for x in fakes if isinstance(x, torch.Tensor)]
    paths = [path for path, x in trees.flatten(call.arguments) if isinstance(x, torch.Tensor)]
    if len(paths) != len(fakes):
        raise ExportError(f"the program takes {len(fakes)} tensors, but {len(paths)} were given")
    axes = {
        path: {axis: _dimension(program, size) for axis, size in enumerate(fake.shape)}
        for path, fake in zip(paths, fakes, strict=True)
    }
    return call, axes


def _dimension(program: torch.export.ExportedProgram, size: Any) -> Any:
    formula = expression(size)
    if formula.is_number:
        return int(formula)
    shift, term = formula.as_coeff_Add()
    scale, symbol = term.as_coeff_Mul()
    if not symbol.is_Symbol:
        return str(formula)
    bounds = program.range_constraints[symbol]
    high = int(bounds.upper) if bounds.upper < 2**62 else None
    low = int(bounds.lower) if bounds.lower > 2 else 0  # torch.export only assumes 2, to trace
    dim: Any = torch.export.Dim(symbol.name, min=low, max=high)
    dim = dim if scale == 1 else dim * int(scale)
    return dim if shift == 0 else dim + int(shift)

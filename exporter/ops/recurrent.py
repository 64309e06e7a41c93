"""LSTM, GRU and Elman layers, which keep a dynamic sequence length."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from exporter.authoring import (
    END,
    ExportError,
    Graph,
    Size,
    Value,
    composite,
    known,
    lowering,
    replaces,
)


@dataclass(frozen=True)
class Cell:
    op_type: str
    #: For each of ONNX's gates, its position among PyTorch's.
    gates: tuple[int, ...]
    activation: str | None = None


@dataclass(frozen=True)
class Weights:
    """One direction of one layer."""

    input: Value
    hidden: Value
    biases: Sequence[Value]
    projection: Value | None


_CELLS = {
    "lstm": Cell("LSTM", (0, 3, 1, 2)),
    "gru": Cell("GRU", (1, 0, 2)),
    "rnn_tanh": Cell("RNN", (0,), "Tanh"),
    "rnn_relu": Cell("RNN", (0,), "Relu"),
}


def _listed(start: Any) -> list[Any]:
    return list(start) if isinstance(start, list | tuple) else [start]


def _results(x: torch.Tensor, start: Any, *settings: Any) -> tuple[torch.Tensor, ...]:
    states = _listed(start)
    width = states[0].shape[-1] * (2 if settings[-2] else 1)
    return x.new_empty([*x.shape[:-1], width]), *(x.new_empty(state.shape) for state in states)


def _fused(
    g: Graph,
    cell: Cell,
    x: Value,
    states: list[Value],
    directions: list[Weights],
    lengths: Value | None,
) -> list[Value]:
    def reordered(parameter: Value) -> list[Value]:
        if len(cell.gates) == 1:
            return [parameter]
        gates = g.Split(parameter, num_outputs=len(cell.gates), outputs=len(cell.gates))
        return [gates[i] for i in cell.gates]

    def packed(groups: list[Sequence[Value]], shape: Sequence[Any]) -> Value:
        rows = [gate for group in groups for parameter in group for gate in reordered(parameter)]
        return g.reshape(g.Concat(*rows, axis=0), [len(directions), *shape])

    first = directions[0]
    biases = (
        packed([w.biases for w in directions], [2 * first.input.shape[0]]) if first.biases else None
    )
    sequence, *finals = g.op(
        cell.op_type,
        x,
        packed([[w.input] for w in directions], first.input.shape),
        packed([[w.hidden] for w in directions], first.hidden.shape),
        biases,
        lengths,
        *states,
        outputs=1 + len(states),
        hidden_size=first.hidden.shape[1],
        direction="bidirectional" if len(directions) == 2 else None,
        linear_before_reset=1 if cell.op_type == "GRU" else None,
        activations=[cell.activation] * len(directions) if cell.activation == "Relu" else None,
    )
    if len(directions) == 1:
        return [g.Squeeze(sequence, [1]), *finals]
    joined = g.Reshape(g.Transpose(sequence, perm=[0, 2, 1, 3]), [0, 0, 2 * first.hidden.shape[1]])
    return [joined, *finals]


def _step(g: Graph, cell: Cell, w: Weights, hidden: Value, *rest: Value) -> list[Value]:
    *memory, driven = rest
    recurrent = g.Gemm(hidden, w.hidden, *w.biases[1:], transB=1)
    if cell.op_type == "LSTM":
        admit, forget, candidate, emit = g.Split(
            driven + recurrent, axis=1, num_outputs=4, outputs=4
        )
        memory = [g.Sigmoid(forget) * memory[0] + g.Sigmoid(admit) * g.Tanh(candidate)]
        hidden = g.Sigmoid(emit) * g.Tanh(memory[0])
        if w.projection is not None:
            hidden = g.Gemm(hidden, w.projection, transB=1)
    elif cell.op_type == "GRU":
        a, b = (g.Split(x, axis=1, num_outputs=3, outputs=3) for x in (driven, recurrent))
        candidate = g.Tanh(a[2] + g.Sigmoid(a[0] + b[0]) * b[2])
        hidden = candidate + g.Sigmoid(a[1] + b[1]) * (hidden - candidate)
    else:
        hidden = g.op(str(cell.activation), driven + recurrent)
    return [hidden, *memory, hidden]


def _scanned(
    g: Graph,
    cell: Cell,
    x: Value,
    states: list[Value],
    directions: list[Weights],
    lengths: Value | None,
) -> list[Value]:
    """What the fused operators cannot do: projections and float64."""
    if lengths is not None:
        raise ExportError("packed sequences are not supported with projections or in float64")
    sequences, finals = [], []
    for backwards, w in enumerate(directions):
        driven = x @ g.permute(w.input, [1, 0])
        driven = driven + w.biases[0] if w.biases else driven
        *last, sequence = g.scan(
            functools.partial(_step, g, cell, w),
            [g.Gather(state, backwards) for state in states],
            [g.slice(driven, 0, -1, -END, -1) if backwards else driven],
        )
        sequences.append(g.slice(sequence, 0, -1, -END, -1) if backwards else sequence)
        finals.append([g.Unsqueeze(state, [0]) for state in last])
    stacked = [g.Concat(*parts, axis=0) for parts in zip(*finals, strict=True)]
    return [g.Concat(*sequences, axis=2), *stacked]


def _layers(
    cell: Cell,
    g: Graph,
    x: Value,
    start: Any,
    parameters: list[Value],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
    lengths: Value | None = None,
) -> list[Value]:
    if training and dropout and layers > 1:
        raise ExportError("dropout between recurrent layers is not supported; call model.eval()")
    states = _listed(start)
    sides = 2 if bidirectional else 1
    each = len(parameters) // (layers * sides)
    weights = [
        Weights(p[0], p[1], p[2:4] if has_biases else [], p[-1] if each % 2 else None)
        for p in (parameters[i : i + each] for i in range(0, len(parameters), each))
    ]
    run = _scanned if each % 2 or x.dtype == torch.float64 else _fused
    if lengths is None:
        x = g.not_empty(x, x.shape[:2], "a batch and a sequence that are not empty")
    x = g.permute(x, [1, 0, 2]) if batch_first else x
    finals = []
    for first in range(0, len(weights), sides):
        own = [g.slice(state, 0, first, first + sides) if layers > 1 else state for state in states]
        x, *last = run(g, cell, x, own, weights[first : first + sides], lengths)
        finals.append(last)
    stacked = [
        g.Concat(*parts, axis=0) if layers > 1 else parts[0] for parts in zip(*finals, strict=True)
    ]
    return [g.permute(x, [1, 0, 2]) if batch_first else x, *stacked]


def _packed_results(data: torch.Tensor, _sizes: torch.Tensor, *rest: Any) -> Any:
    return _results(data, *rest, False)


def _packed_layers(
    cell: Cell, g: Graph, data: Value, sizes: Value, start: Any, *rest: Any
) -> list[Value]:
    batch = _listed(start)[0].shape[1]
    present = g.arange(batch) < g.unsqueeze(sizes, 1)
    places = g.Transpose(g.NonZero(present), perm=[1, 0])
    padded = g.ScatterND(
        g.full([sizes.shape[0], batch, data.shape[1]], 0, data.dtype), places, data
    )
    lengths = g.ReduceSum(g.cast(present, torch.int32), [0], keepdims=0)
    settings: list[Any] = [*rest, False, lengths]
    sequence, *finals = _layers(cell, g, padded, start, *settings)
    return [g.GatherND(sequence, places), *finals]


@composite("_pack_padded_sequence")
def pack(x: torch.Tensor, lengths: torch.Tensor, batch_first: bool) -> Any:
    x = x.transpose(0, 1) if batch_first else x
    present = torch.arange(x.shape[0]).unsqueeze(1) < lengths
    counts = present.sum(1)
    sizes = counts[counts > 0]
    torch._check(sizes.shape[0] <= x.shape[0])
    torch._check(sizes.shape[0] > 0)
    return x[present.to(x.device)], sizes


@replaces(torch._pad_packed_sequence)
@composite("_pad_packed_sequence")
def unpack(
    data: torch.Tensor, sizes: torch.Tensor, batch_first: bool, fill: Any, total: Size
) -> Any:
    batch: Any = sizes[0].item()
    if not (known(total <= 0) or known(total == sizes.shape[0])):
        sizes = torch.cat([sizes, sizes.new_zeros(total)]).index_select(0, torch.arange(total))
    present = torch.arange(batch) < sizes.unsqueeze(1)
    blank = data.new_full([*present.shape, *data.shape[1:]], fill)
    padded = blank.index_put((present.to(data.device),), data)
    return padded.transpose(0, 1) if batch_first else padded, present.sum(0)


for _name, _cell in _CELLS.items():
    lowering(f"{_name}.input", meta=_results)(functools.partial(_layers, _cell))
    lowering(f"{_name}.data", meta=_packed_results)(functools.partial(_packed_layers, _cell))

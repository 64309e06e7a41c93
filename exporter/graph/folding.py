"""Does at export time what nodes would do to weights alone.

Quantisers and compilers look for a weight as a direct input of MatMul, Conv or LSTM. A weight that
something else also reads is left alone, so the file never holds it twice.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

import torch

from exporter.graph.dtypes import opmath
from exporter.graph.nodes import FOLD_LIMIT, Nodes
from exporter.graph.values import Node, Scope, scopes

Tensor = torch.Tensor


def _reshape(node: Node, x: Tensor, shape: Tensor) -> list[Tensor]:
    copies_zeros = not node.attributes.get("allowzero")
    sizes = [x.shape[i] if n == 0 and copies_zeros else n for i, n in enumerate(shape.tolist())]
    return [x.reshape(sizes)]


def _split(node: Node, x: Tensor, sizes: Tensor | None = None) -> Sequence[Tensor]:
    axis = node.attributes.get("axis", 0)
    return x.chunk(len(node.outputs), axis) if sizes is None else x.split(sizes.tolist(), axis)


def _unsqueeze(node: Node, x: Tensor, axes: Tensor) -> list[Tensor]:
    rank = x.ndim + len(axes)
    for axis in sorted(axis % rank for axis in axes.tolist()):
        x = x.unsqueeze(axis)
    return [x]


_REARRANGEMENTS: dict[str, Callable[..., Sequence[Tensor]]] = {
    "Transpose": lambda node, x: [x.permute(node.attributes["perm"])],
    "Concat": lambda node, *parts: [torch.cat(parts, node.attributes["axis"])],
    "Squeeze": lambda node, x, *axes: [x.squeeze(*(a.tolist() for a in axes))],
    "Reshape": _reshape,
    "Split": _split,
    "Unsqueeze": _unsqueeze,
}


class Folder:
    """Rewrites a graph that has no dead nodes. `names` gains a name for each new weight."""

    def __init__(self, g: Nodes, names: dict[str, str]) -> None:
        self._g, self._names = g, names
        self._readers: collections.Counter[str] = collections.Counter()
        self._returned: set[str] = set()

    def run(self) -> None:
        everywhere = list(scopes(self._g.main))
        for scope in everywhere:
            self._returned.update(x.name for x in scope.outputs)
            self._readers.update(x.name for node in scope.nodes for x in node.read)
        for scope in everywhere:
            self._fold(scope)

    def _fold(self, scope: Scope) -> None:
        scope.nodes = [
            node
            for node in scope.nodes
            if node.domain or not (self._rearranged(node) or self._merged_batch_norm(node))
        ]

    def _is_private(self, name: str) -> bool:
        return self._readers[name] == 1 and name not in self._returned

    def _weights(self, values: Sequence[Any]) -> list[Tensor] | None:
        """Their contents, if all are constants that can be replaced at no cost in size."""
        tensors = []
        for x in values:
            tensor = None if x is None else self._g.constants.get(x.name)
            if tensor is None or tensor.is_complex():
                return None
            if tensor.numel() > FOLD_LIMIT and not self._is_private(x.name):
                return None
            tensors.append(tensor.cpu())
        return tensors

    def _rearranged(self, node: Node) -> bool:
        if node.op_type not in _REARRANGEMENTS or not self._returned.isdisjoint(node.outputs):
            return False
        if (tensors := self._weights(node.inputs)) is None:
            return False
        source: Any = node.inputs[0]
        results = _REARRANGEMENTS[node.op_type](node, *tensors)
        for name, result in zip(node.outputs, results, strict=True):
            self._g.constants[name] = result
            if source.name in self._names:  # another name, since it is no longer that parameter
                self._names[name] = self._names[source.name].removesuffix("_folded") + "_folded"
        return True

    def _merged_batch_norm(self, node: Node) -> bool:
        """Scale the weights of the Conv before a BatchNormalization, which then does its work."""
        if node.op_type != "BatchNormalization":
            return False
        inputs: Any = node.inputs
        x, conv = inputs[0], inputs[0].node
        if conv is None or (conv.op_type, conv.domain, conv.scope) != ("Conv", "", node.scope):
            return False
        own, statistics = self._weights(conv.inputs[1:]), self._weights(inputs[1:])
        if own is None or statistics is None or not self._is_private(x.name):
            return False
        merged = _normalised(own, statistics, node.attributes["epsilon"])
        if not all(tensor.sum(dtype=opmath(tensor.dtype)).isfinite() for tensor in merged):
            return False
        weight, bias = map(self._g.weight, merged)
        for new, old in ((weight, conv.inputs[1]), (bias, inputs[2])):
            if old.name in self._names:
                self._names[new.name] = f"{self._names[old.name]}_folded"
        conv.inputs, conv.outputs = [conv.inputs[0], weight, bias], node.outputs
        return True


def _normalised(own: list[Tensor], statistics: list[Tensor], epsilon: float) -> list[Tensor]:
    """The weight and bias of a convolution that includes the normalisation after it."""
    weight, *bias = own
    gain, shift, mean, variance = (x.double() for x in statistics)
    factor = gain / (variance + epsilon).sqrt()
    offset = ((bias[0].double() if bias else 0) - mean) * factor + shift
    scaled = weight * factor.to(opmath(weight.dtype)).reshape(-1, *[1] * (weight.ndim - 1))
    return [scaled.to(weight.dtype), offset.to(weight.dtype)]

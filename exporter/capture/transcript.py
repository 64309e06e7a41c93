"""A record of the PyTorch calls that a model made, to tell whether two runs took one path."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy
import torch

from exporter.capture.schemas import leaves
from exporter.graph.nodes import FOLD_LIMIT
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import FakeTensor, original_expression, outside_capture


class Transcript:
    def __init__(self) -> None:
        self._words: list[Any] = []
        # Holding each tensor keeps its id from being reused.
        self._identities: dict[int, tuple[Any, torch.Tensor]] = {}

    def note(self, func: Callable[..., Any] | None, arguments: Any, results: Any) -> None:
        tensors = [x for x in leaves(results) if isinstance(x, torch.Tensor)]
        if func is torch.Tensor.contiguous:  # whether it copies depends on the sizes
            self._identities[id(results)] = self._identity(arguments[0][0]), results
        elif tensors or results is None or func is torch.Tensor.item:  # not a question about layout
            self._words.append(func)
            self._spell(arguments)
            for position, tensor in enumerate(tensors):
                self._identities.setdefault(id(tensor), ((len(self._words), position), tensor))

    def _spell(self, item: Any) -> None:
        if isinstance(item, slice):
            item = ("slice", item.start, item.stop, item.step)
        if isinstance(item, dict):
            item = tuple(item.items())
        if isinstance(item, list | tuple):
            self._words.append(("sequence", len(item)))
            for part in item:
                self._spell(part)
        elif isinstance(item, torch.Tensor):
            self._words.append(self._identity(item))
        elif isinstance(item, SYMBOLIC):
            self._words.append(original_expression(item))
        elif isinstance(item, np.ndarray):
            self._words.append((item.shape, item.dtype, item.tobytes()))
        else:
            self._words.append(getattr(item, "__code__", item))

    def _identity(self, tensor: Any) -> Any:
        if id(tensor) in self._identities:
            return self._identities[id(tensor)][0]
        const = tensor.slot.value.const if isinstance(tensor, FakeTensor) else None
        if const is not None and const.numel() <= FOLD_LIMIT:  # made out of sight, as from numpy
            with outside_capture():
                return "constant", const.dtype, repr(const.tolist())
        self._identities[id(tensor)] = ("weight", id(tensor)), tensor
        return "weight", id(tensor)

    def agrees(self, other: Transcript, sizes: Mapping[sympy.Symbol, sympy.Integer]) -> bool:
        """Whether both made the same calls, once `sizes` are put in for their symbols."""

        def same(a: Any, b: Any) -> bool:
            if isinstance(a, sympy.Basic) or isinstance(b, sympy.Basic):
                if not all(isinstance(x, sympy.Basic | int | float) for x in (a, b)):
                    return False
                return sympy.sympify(a).xreplace(sizes) == sympy.sympify(b).xreplace(sizes)
            return type(a) is type(b) and (a is b or a == b or (a != a and b != b))

        return len(self._words) == len(other._words) and all(map(same, self._words, other._words))

"""`reshape` and `contiguous` copy at most sizes, but may share memory where a size is 1.

That matters only if the model writes to one of the two tensors and then reads the other. The graph
is then limited to the sizes at which PyTorch does as the capture did.
"""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from exporter.capture.aliases import Slot, slot_of
from exporter.capture.sizes import Guard, Sizes
from exporter.errors import current_location
from exporter.torch_private import example_values, expression, outside_capture

aten = torch.ops.aten
MAY_COPY = frozenset(
    [
        aten.contiguous.default,
        aten.flatten.using_ints,
        aten.ravel.default,
        aten.reshape.default,
        aten.reshape_as.default,
    ]
)


@dataclass(eq=False)
class _Pair:
    func: Any
    source: Slot
    result: Slot
    #: Whether the result's side (True) or the source's (False) has been written to.
    written: set[bool] = field(default_factory=set)
    guarded: bool = False

    def side_of(self, slot: Slot) -> bool:
        while slot is not self.result and slot.view is not None:
            slot = slot.view.parent
        return slot is self.result


class Copies:
    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._by_root: dict[Slot, list[_Pair]] = collections.defaultdict(list)
        self.any_written = False

    def note(self, func: Any, source: torch.Tensor, result: torch.Tensor) -> None:
        if result is not source and not all(isinstance(n, int) for n in source.shape):
            pair = _Pair(func, slot_of(source), slot_of(result))
            for root in {pair.source.root, pair.result.root}:
                self._by_root[root].append(pair)

    def write(self, slot: Slot) -> None:
        for pair in self._by_root.get(slot.root, ()):
            pair.written.add(pair.side_of(slot))
            self.any_written = True

    def read(self, slot: Slot) -> None:
        for pair in self._by_root.get(slot.root, ()):
            if not pair.guarded and pair.written - {pair.side_of(slot)}:
                pair.guarded = True
                self._guard(pair)

    def _guard(self, pair: _Pair) -> None:
        source, result = pair.source.tensor, pair.result.tensor
        with outside_capture():
            parts = source.shape, source.stride(), result.shape
        layout = sympy.Tuple(*(sympy.Tuple(*map(expression, x)) for x in parts))
        examples = example_values(self._sizes)
        symbols = sorted(layout.free_symbols, key=str)
        if not all(symbol in examples for symbol in symbols):
            return
        for ones in itertools.product((False, True), repeat=len(symbols)):
            choice = list(zip(symbols, ones, strict=True))
            sizes = {x: sympy.Integer(1 if one else max(examples[x], 2)) for x, one in choice}
            shared = _shares(pair.func, *([int(n) for n in x] for x in layout.xreplace(sizes)))
            if shared not in (None, pair.source.root is pair.result.root):
                elsewhere = sympy.Or(*((sympy.Ne if one else sympy.Eq)(x, 1) for x, one in choice))
                self._sizes.assumptions.append(
                    Guard(elsewhere, pair.func.name(), current_location())
                )


def _shares(func: Any, shape: list[int], strides: list[int], new_shape: list[int]) -> bool | None:
    """Whether PyTorch avoids the copy; None if there is nothing to share."""
    if min(shape) < 1:
        return None
    with outside_capture():
        x = torch.empty_strided(shape, strides, device="meta")
        if func is aten.contiguous.default:
            return x.is_contiguous()
        try:
            x.view(new_shape)
        except RuntimeError:
            return False
        return True

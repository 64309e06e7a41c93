"""A record of the PyTorch calls that a model made, to tell whether two runs took one path."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy
import torch

from exporter.capture.aliases import slot_of
from exporter.capture.schemas import leaves
from exporter.graph.nodes import FOLD_LIMIT
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import original_expression, outside_capture

# When the shape stays the same, these do nothing.
_RESHAPES = frozenset(["contiguous", "expand", "expand_as", "broadcast_to", "view", "reshape"])
Sizes = Mapping[sympy.Symbol, sympy.Integer]


class _Result(NamedTuple):
    call: int
    position: int


class _Call(NamedTuple):
    func: Callable[..., Any] | None
    words: list[Any]
    #: For a reshape: its input, and the shapes before and after.
    reshape: tuple[Any, list[Any], list[Any]] | None


class Transcript:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        # Holding each tensor keeps its id from being reused.
        self._identities: dict[int, tuple[Any, torch.Tensor]] = {}

    def note(self, func: Callable[..., Any] | None, args: Any, kwargs: Any, results: Any) -> None:
        tensors = [x for x in leaves(results) if isinstance(x, torch.Tensor)]
        if (
            not tensors
            and results is not None
            and func not in (torch.Tensor.item, torch.Tensor.tolist)
        ):
            return  # a question about layout
        reshape = None
        if getattr(func, "__name__", None) in _RESHAPES and args and args[0].dtype == results.dtype:
            before, after = (list(self._spell(x.shape)) for x in (args[0], results))
            reshape = self._identity(args[0]), before, after
        self._calls.append(_Call(func, list(self._spell((args, kwargs))), reshape))
        for position, tensor in enumerate(tensors):
            self._identities.setdefault(
                id(tensor), (_Result(len(self._calls) - 1, position), tensor)
            )

    def _spell(self, item: Any) -> Iterator[Any]:
        if isinstance(item, slice):
            item = ("slice", item.start, item.stop, item.step)
        if isinstance(item, dict):
            item = tuple(item.items())
        if isinstance(item, list | tuple):
            yield "sequence", len(item)
            for part in item:
                yield from self._spell(part)
        elif isinstance(item, torch.Tensor):
            yield self._identity(item)
        elif isinstance(item, SYMBOLIC):
            yield original_expression(item)
        elif isinstance(item, np.ndarray):
            yield item.shape, item.dtype, item.tobytes()
        else:
            yield getattr(item, "__code__", item)

    def _identity(self, tensor: torch.Tensor) -> Any:
        if id(tensor) not in self._identities:
            identity: Any = "weight", id(tensor)
            const = slot_of(tensor).value.const if hasattr(tensor, "slot") else None
            if const is not None and const.numel() <= FOLD_LIMIT:  # made unseen, as from numpy
                with outside_capture():
                    identity = "constant", const.dtype, repr(const.tolist())
            self._identities[id(tensor)] = identity, tensor
        return self._identities[id(tensor)][0]

    def at(self, sizes: Sizes) -> list[Any]:
        """The calls that do something once `sizes` replace their symbols, in comparable form."""
        renamed: dict[int, Any] = {}

        def plain(word: Any) -> Any:
            if isinstance(word, _Result):
                return (*renamed[word.call], word.position) if word.position else renamed[word.call]
            if isinstance(word, sympy.Basic):
                word = word.xreplace(sizes)
                if word.free_symbols:
                    return word
                word = (
                    int(word) if word.is_Integer else float(word) if word.is_number else bool(word)
                )
            return repr(word) if isinstance(word, bool | int | float) else word

        calls: list[Any] = []
        for index, (func, words, reshape) in enumerate(self._calls):
            if reshape is not None and [*map(plain, reshape[1])] == [*map(plain, reshape[2])]:
                renamed[index] = plain(reshape[0])
            else:
                renamed[index] = "result", len(calls)
                calls.append((func, *map(plain, words)))
        return calls

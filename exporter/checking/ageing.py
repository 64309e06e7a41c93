"""Puts a model into the state that very many calls would leave, judging by what one call did."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from exporter.capture.state import refill
from exporter.checking.eager import Session

#: Past any warm-up, and a multiple of the periods that people choose.
_FAR = 5_040_000
#: A list that each call extends gets this many more calls' worth.
_HISTORY = 100
_LARGEST_COUNTER = 16
_DATA = (int, float, torch.Tensor, np.ndarray)


class Ageing:
    """Make it before a call, and `measure` after that call."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._held = {id(holder): now for holder, _, now in session.snapshot.holdings()}
        self._counted = {id(x): _copy(x) for x in self._counters()}
        self._holders: list[tuple[Any, list[Any], list[Any]]] = []
        self._arrays: list[tuple[Any, Any, Any]] = []

    def _counters(self) -> list[Any]:
        """The small tensors and arrays that a call may write to."""
        pairs = [*self._session.changed_tensors(), *self._session.snapshot.arrays]
        return [x for x, _ in pairs if _can_count(x)]

    def measure(self) -> None:
        holdings = self._session.snapshot.holdings()
        self._holders = [(x, self._held.get(id(x), old), now) for x, old, now in holdings]
        known = (x for x in self._counters() if id(x) in self._counted)
        self._arrays = [(x, self._counted[id(x)], _copy(x)) for x in known]

    @property
    def is_steady(self) -> bool:
        """Whether the call stored no number, tensor or array, and extended nothing."""
        if any(len(old) != len(new) for _, old, new in self._holders):
            return False
        pairs = (x for _, old, new in self._holders for x in zip(old, new, strict=True))
        has_stored = any(a is not b and isinstance(b, _DATA) for a, b in pairs)
        return not has_stored and not any(_has_advanced(a, b) for _, a, b in self._arrays)

    @property
    def turns(self) -> tuple[int, ...]:
        """A model may look at its counter before or after it advances it."""
        pairs = [x for _, old, new in self._holders for x in zip(old, new, strict=False)]
        pairs += [(old, new) for _, old, new in self._arrays]
        return (-1, 0, 1) if any(_has_advanced(*x) for x in pairs) else (0,)

    @contextlib.contextmanager
    def much_later(self, turn: int) -> Iterator[None]:
        """Each counter is `turn` steps from a large round number."""
        try:
            for holder, old, new in self._holders:
                if (aged := _aged_contents(holder, old, new, turn)) is not None:
                    refill(holder, aged)
            for array, old, new in self._arrays:
                array[...] = _aged(old, new, turn)
            yield
        finally:
            for holder, _, new in self._holders:  # the session leaves most globals alone
                refill(holder, new)


def _copy(x: Any) -> Any:
    return x.copy() if isinstance(x, np.ndarray) else x.clone()


def _can_count(x: Any) -> bool:
    if type(x) is np.ndarray:
        return x.dtype.kind in "if" and x.itemsize >= 4 and x.size <= _LARGEST_COUNTER
    if type(x) is torch.Tensor:
        is_wide = x.dtype in (torch.int32, torch.int64, torch.float32, torch.float64)
        return is_wide and not x.requires_grad and x.numel() <= _LARGEST_COUNTER
    return type(x) in (int, float)


def _has_advanced(old: Any, new: Any) -> bool:
    if not (_can_count(old) and _can_count(new)) or np.shape(old) != np.shape(new):
        return False
    return type(old) is type(new) and bool(torch.as_tensor(old != new).any())


def _aged(old: Any, new: Any, turn: int) -> Any:
    if not _has_advanced(old, new):
        return new
    direction = (new > old) * 1 - (new < old) * 1
    return new * (new == old) + direction * _FAR + turn * (new - old)


def _aged_contents(holder: Any, old: list[Any], new: list[Any], turn: int) -> list[Any] | None:
    if len(old) == len(new):
        step = 2 if isinstance(holder, dict | type) else 1  # keys and values come in turn
        aged, values = list(new), slice(step - 1, None, step)
        aged[values] = [_aged(a, b, turn) for a, b in zip(old[values], new[values], strict=True)]
        return aged
    is_history = isinstance(holder, list | collections.deque)
    return new + new[len(old) :] * _HISTORY if is_history else None

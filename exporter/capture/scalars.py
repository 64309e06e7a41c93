"""Follows sizes through arithmetic on 0-d tensors, as in `x.view(torch.div(n, 4, ...), 4)`.

Such a tensor's value is then a formula over sizes, and not unknown data.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import torch

from exporter.graph.values import Value, known

aten = torch.ops.aten


def _divided(a: Any, b: Any, *, rounding_mode: str | None = "floor") -> Any:
    return a // b if known(b > 0) and (rounding_mode == "floor" or known(a >= 0)) else None


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    aten.scalar_tensor: lambda n, **_: n,
    aten.add: lambda a, b, alpha=1: a + alpha * b,
    aten.sub: lambda a, b, alpha=1: a - alpha * b,
    aten.rsub: lambda a, b, alpha=1: b - alpha * a,
    aten.mul: operator.mul,
    aten.neg: operator.neg,
    aten.div: _divided,
    aten.floor_divide: _divided,
    aten.minimum: torch.sym_min,
    aten.maximum: torch.sym_max,
}


class Scalars:
    def __init__(self, read: Callable[[torch.Tensor], Value]) -> None:
        self._read = read
        self._formulas: dict[str, torch.SymInt] = {}

    def of(self, item: Any) -> Any:
        """The integer that a number or an int64 scalar holds, or None if only the data tells."""
        if not isinstance(item, torch.Tensor):
            return item if type(item) in (int, torch.SymInt) else None
        if item.ndim or item.dtype != torch.int64:
            return None
        value = self._read(item)
        return self._formulas.get(value.name) if value.const is None else int(value.const)

    def note(self, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        compute = _ARITHMETIC.get(func.overloadpacket)
        if compute is None or result.ndim or result.dtype != torch.int64:
            return
        numbers = [self.of(x) for x in args]
        if all(x is not None for x in numbers):
            formula = compute(*numbers, **kwargs)
            if isinstance(formula, torch.SymInt):
                self._formulas[self._read(result).name] = formula

"""How far a result may be from PyTorch's: as far as PyTorch's own tests of the operator allow."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np


class Tolerance(NamedTuple):
    relative: float
    absolute: float
    #: Whether `relative` is a share of the output's largest element, and not of each one.
    of_largest: bool = False

    def allowance(self, expected: np.ndarray) -> np.ndarray:
        """The error that each element may have."""
        sizes = np.nan_to_num(np.abs(expected, dtype=float), posinf=0)
        allowed = self.absolute + self.relative * (sizes.max() if self.of_largest else sizes)
        ceiling = _CEILING[expected.dtype.name]
        return np.minimum(allowed, ceiling.absolute + ceiling.relative * sizes)


#: By the name of a type. Other types must be equal.
Tolerances = Mapping[str, Tolerance]

#: Those of `torch.testing.assert_close`.
DEFAULT: Tolerances = {
    "float16": Tolerance(1e-3, 1e-5),
    "float32": Tolerance(1.3e-6, 1e-5),
    "float64": Tolerance(1e-7, 1e-7),
}
EXACT: Tolerances = {}
#: Some of PyTorch's overrides are meant for gradients, and would let anything pass.
_CEILING = {
    "float16": Tolerance(1e-2, 1e-2),
    "float32": Tolerance(1e-3, 1e-4),
    "float64": Tolerance(1e-6, 1e-7),
}
#: These add up terms of both signs. A small result then carries the rounding error of its large
#: terms, in PyTorch too, and that error depends on the order of the sum.
_CANCELS = re.compile(
    r"mm$|mv$|matmul|addr|cross|linear$|conv\d|conv_tr|(batch|instance|layer|group)_norm|log_softmax"
    r"|fft|stft|avg_pool|interpolate|segment_reduce|sum_to_size|gradient|cosine_similarity"
    r"|poisson_nll|hermite|ldl_factor|matrix_exp|attention_float16|^own\.model"
)


def for_operator(name: str, overrides: Iterable[Tolerance] = ()) -> Tolerances:
    given = list(overrides)
    return {
        dtype: Tolerance(
            max(x.relative for x in (default, *given)),
            max(x.absolute for x in (default, *given)),
            bool(_CANCELS.search(name)),
        )
        for dtype, default in DEFAULT.items()
    }


def overrides_of(op: Any, dtype: Any, device: str) -> Iterator[Tolerance]:
    """What an OpInfo's decorators allow for this type and device."""
    for entry in op.decorators:
        if getattr(entry, "device_type", None) not in (None, device):
            continue
        for decorator in getattr(entry, "decorators", [entry]):
            kind = type(decorator).__name__
            if kind == "toleranceOverride" and dtype in decorator.d:
                yield Tolerance(decorator.d[dtype].rtol, decorator.d[dtype].atol)
            elif kind == "precisionOverride" and dtype in decorator.d:
                yield Tolerance(0, decorator.d[dtype])

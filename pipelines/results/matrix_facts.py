"""`matrix.json`: what the op matrix learnt beside its test results."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class MatrixFacts:
    notes: list[str] = field(default_factory=list)
    #: The lowerings that emit each ONNX operator.
    lowerings: dict[str, list[str]] = field(default_factory=dict)


def matrix_facts(folder: Path) -> MatrixFacts:
    """Empty for any other job, even one with a file of that name. No verdict rests on it."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        stored = json.loads((folder / "matrix.json").read_bytes())
        operators = stored["operators"].items()
        lowerings = {name: list(map(str, facts["lowerings"])) for name, facts in operators}
        return MatrixFacts(list(map(str, stored["notes"])), lowerings)
    return MatrixFacts()

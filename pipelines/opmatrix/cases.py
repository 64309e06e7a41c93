"""Which cases there are. `python -m pipelines.opmatrix.refresh` writes the catalogue."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

CATALOGUE_PATH = Path(__file__).with_name("catalogue.json")
FORMAT_VERSION = 1
#: Every sample runs at this opset, and some at the one before, the lowest that the exporter writes.
OLDEST = 18
LOWEST = 17
#: Stands for the newest opset of the installed ONNX, so that a bump keeps the case's id.
LATEST = 0


class Sample(NamedTuple):
    """The `number`-th inputs that OpInfo, or own_cases.py, makes for an operator and a type."""

    operator: str
    dtype: str
    number: int

    def __str__(self) -> str:
        return f"{self.operator}-{self.dtype}-s{self.number}"

    @property
    def is_whole_model(self) -> bool:
        return self.operator.startswith("own.model.")

    @classmethod
    def parse(cls, text: str) -> Sample:
        operator, dtype, number = text.rsplit("-", 2)
        return cls(operator, dtype, int(number[1:]))


class Case(NamedTuple):
    sample: Sample
    opset: int
    device: str = "cpu"

    def __str__(self) -> str:
        operator, dtype, number = self.sample
        return f"{operator}-{dtype}-opset{self.opset or 'latest'}-{self.device}-s{number}"


@dataclass
class Catalogue:
    #: The PyTorch release that was surveyed. Another may number its samples differently.
    torch: str
    #: Sample numbers, by operator and type.
    samples: dict[str, dict[str, list[int]]]
    #: The quick tier's samples, each with the opsets at which it runs.
    quick: dict[str, list[int]]
    #: For each operator, the sample that the full tier runs at every opset.
    every_opset: list[str]
    #: The samples that the exporter refuses, by reason.
    refused: dict[str, list[str]]
    #: Refused samples that do export from this opset on.
    exports_from: dict[str, int]
    #: The lowerings that the quick tier touches, each with the ONNX operators that it emits.
    lowerings: dict[str, list[str]]

    @functools.cached_property
    def _reasons(self) -> dict[str, str]:
        return {sample: reason for reason, samples in self.refused.items() for sample in samples}

    def refusal(self, sample: Sample, opset: int) -> str | None:
        """The reason for which the sample is listed as refused at this opset."""
        is_lifted = opset >= self.exports_from.get(str(sample), opset + 1)
        return None if is_lifted else self._reasons.get(str(sample))

    def cases(self, *, full: bool, newest: int, device: str = "cpu") -> list[Case]:
        """A newer ONNX only ever adds cases."""
        pairs = {
            (Sample.parse(name), opset) for name, opsets in self.quick.items() for opset in opsets
        }
        pairs.update(self._full_tier(newest) if full else ())
        return [Case(sample, opset, device) for sample, opset in sorted(pairs) if opset <= newest]

    def _full_tier(self, newest: int) -> Iterator[tuple[Sample, int]]:
        for operator, by_type in self.samples.items():
            for dtype, numbers in by_type.items():
                for number in numbers:
                    yield Sample(operator, dtype, number), OLDEST
                    yield Sample(operator, dtype, number), LATEST
        own = [name for name in self.quick if name.startswith("own.")]
        for sample in map(Sample.parse, self.every_opset + own):
            yield from ((sample, opset) for opset in range(LOWEST, newest + 1))

    def write(self) -> None:
        """One entry a line, so that a refresh reads as a short diff."""
        sections = [f'"version": {FORMAT_VERSION}']
        for name, value in asdict(self).items():
            if isinstance(value, dict):
                rows = (f"{json.dumps(key)}: {json.dumps(value[key])}" for key in sorted(value))
                sections.append(f'"{name}": {{\n' + ",\n".join(rows) + "\n}")
            else:
                sections.append(f'"{name}": {json.dumps(value, indent=0)}')
        CATALOGUE_PATH.write_text("{\n" + ",\n".join(sections) + "\n}\n")


@functools.cache
def catalogue() -> Catalogue:
    stored = json.loads(CATALOGUE_PATH.read_text())
    del stored["version"]
    return Catalogue(**stored)

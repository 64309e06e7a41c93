"""What a known gap covers: one runtime, some operators, some inputs, one symptom, some releases."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from packaging.version import Version

from pipelines.opmatrix import runtimes
from pipelines.opmatrix.cases import OLDEST
from pipelines.opmatrix.nodes import Call

VALUES, SHAPE, TYPE = "^wrong values", "^wrong shape", "^wrong type"
#: The newest releases in which every gap was looked for.
_CHECKED = {"reference": Version("1.24.0"), "onnxruntime": Version("1.32.0")}


class Installed(NamedTuple):
    package: str
    version: Version
    #: A build of a commit already has the next release's number, but not all of its fixes.
    is_release: bool

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


@functools.cache
def installed(runtime: str) -> Installed:
    module = onnx if runtime == "reference" else onnxruntime
    site = Path(str(module.__file__)).parent.parent
    found = next(iter(metadata.distributions(name=module.__name__, path=[str(site)])), None)
    version = Version(module.__version__)
    # A weekly has another name, and only what came from an index has no direct_url.json.
    from_index = found is not None and found.read_text("direct_url.json") is None
    return Installed(module.__name__, version, from_index and not version.is_prerelease)


@dataclass(frozen=True, eq=False)
class Gap:
    runtime: str
    name: str
    reason: str
    #: A pattern for the error, or for how the result is wrong.
    symptom: str
    #: A node in ONNX's text format, then its inputs. The other runtime gets it right.
    example: Sequence[Any]
    _: KW_ONLY
    #: Operators that share the fault with the example's.
    also: str = ""
    when: Callable[[Call], Any] = lambda call: True
    opset: int = OLDEST
    since: str = "0"
    fixed_in: str | None = None

    def __str__(self) -> str:
        return f"{self.runtime}-{self.operator}-{self.name}"

    @functools.cached_property
    def operator(self) -> str:
        return re.split(r"\W+", self.example[0].partition("= ")[2])[0]

    @property
    def call(self) -> Call:
        text, *inputs = self.example
        node = onnx.parser.parse_node(text)
        values = zip(filter(None, node.input), map(np.asarray, inputs), strict=True)
        return Call(node, dict(values), self.opset)

    def matches(self, call: Call, symptom: str) -> bool:
        return (
            call.node.op_type in (self.operator, *self.also.split())
            and bool(re.search(self.symptom, symptom))
            and bool(self.when(call))
        )

    @property
    def has_begun(self) -> bool:
        return Version(installed(self.runtime).version.base_version) >= Version(self.since)

    @property
    def is_open(self) -> bool:
        """Whether the installed runtime may have it."""
        _, version, is_release = installed(self.runtime)
        fix = Version(self.fixed_in) if self.fixed_in else None
        may_lack_fix = fix is None or version < fix or (version == fix and not is_release)
        return self.has_begun and may_lack_fix

    @property
    def is_certain(self) -> bool:
        """Whether it was seen in the installed runtime. Upstream is free to fix any later one."""
        _, version, is_release = installed(self.runtime)
        return self.is_open and is_release and version <= _CHECKED[self.runtime]


class OptimizerGap(Gap):
    """The optimizer `name` stops onnxruntime loading a model. The example is a whole graph."""

    operator = "optimizer"

    @property
    def model(self) -> onnx.ModelProto:
        model = runtimes.empty_model(self.opset)
        model.graph.CopyFrom(onnx.parser.parse_graph(self.example[0]))
        return model


def f16(data: Any) -> np.ndarray:
    return np.asarray(data, np.float16)


def f32(data: Any) -> np.ndarray:
    return np.asarray(data, np.float32)


def ramp(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape).astype(dtype)

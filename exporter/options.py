"""The options of `export`, which are those of `torch.onnx.export`."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

import onnx
import torch

from exporter.errors import ExportError

MIN_OPSET = 17
#: Has Gelu, and every onnxruntime since 1.17 loads it.
DEFAULT_OPSET = 20
#: These steer the workings of PyTorch's own exporters, and change nothing that a model computes.
WITHOUT_EFFECT = frozenset(
    [
        "artifacts_dir",
        "autograd_inlining",
        "dump_exported_program",
        "dynamo",
        "fallback",
        "optimize",
        "profile",
        "report",
        "verbose",
    ]
)

File = str | os.PathLike[str] | IO[bytes] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/exporter.md explains each."""

    kwargs: Mapping[str, Any] | None = None
    opset_version: int | None = None
    dynamic_shapes: Any = None
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    custom_opsets: Mapping[str, int] | None = None
    external_data: bool | None = None
    check: bool = True
    verify: bool = False
    do_constant_folding: bool = True
    export_params: bool = True
    keep_initializers_as_inputs: bool | None = False
    training: torch.onnx.TrainingMode = torch.onnx.TrainingMode.PRESERVE
    operator_export_type: Any = torch.onnx.OperatorExportTypes.ONNX
    custom_translation_table: Any = None
    export_modules_as_functions: Any = False

    def __post_init__(self) -> None:
        newest = onnx.defs.onnx_opset_version()
        if not isinstance(self.opset, int) or not MIN_OPSET <= self.opset <= newest:
            raise ExportError(
                f"opset_version must be {MIN_OPSET} to {newest} with the installed onnx, "
                f"not {self.opset!r}"
            )
        for domain, version in (self.custom_opsets or {}).items():
            if not isinstance(version, int) or version < 1:
                raise ExportError(f"custom_opsets[{domain!r}] must be 1 or more, not {version!r}")
        if self.dynamic_axes and self.dynamic_shapes:
            raise ExportError("give either dynamic_axes or dynamic_shapes, not both")
        if not isinstance(self.training, torch.onnx.TrainingMode):
            raise ExportError(f"training must be a torch.onnx.TrainingMode, not {self.training!r}")
        self._refuse_unsupported()

    def _refuse_unsupported(self) -> None:
        if self.custom_translation_table:
            raise ExportError("custom_translation_table is not supported; use exporter.lowering")
        if self.export_modules_as_functions:
            raise ExportError(
                "export_modules_as_functions is not supported; each node names its module instead"
            )
        if self.operator_export_type == torch.onnx.OperatorExportTypes.ONNX_ATEN:
            raise ExportError("operator_export_type=ONNX_ATEN is not supported")

    @property
    def opset(self) -> int:
        return DEFAULT_OPSET if self.opset_version is None else self.opset_version

    def names(self, inputs: Sequence[str], outputs: Sequence[str]) -> tuple[list[str], list[str]]:
        """The given names, then these default ones, made to differ from them and each other."""
        given = self.input_names or (), self.output_names or ()
        taken = {*given[0], *given[1]}
        if any(isinstance(x, str) for x in given) or "" in taken:
            raise ExportError("input_names and output_names must be lists of names")
        if len(taken) < sum(map(len, given)):
            raise ExportError("input_names and output_names must all differ")
        return (
            _completed(given[0], inputs, taken, "input"),
            _completed(given[1], outputs, taken, "output"),
        )

    def axes_of(self, name: str) -> dict[int, str]:
        """What `dynamic_axes` says of an input or output. A list leaves the names to us."""
        axes = (self.dynamic_axes or {}).get(name, {})
        if not isinstance(axes, Iterable):
            raise ExportError(f"dynamic_axes[{name!r}] must be a dict or a list, not {axes!r}")
        return dict(axes) if isinstance(axes, Mapping) else {x: f"{name}_dim{x}" for x in axes}

    @contextlib.contextmanager
    def mode_of(self, model: Any) -> Iterator[None]:
        """Put a module in the mode that `training` asks for."""
        modes = torch.onnx.TrainingMode
        is_kept = self.training == modes.PRESERVE or not isinstance(model, torch.nn.Module)
        before = [] if is_kept else [(x, x.training) for x in model.modules()]
        try:
            if before:
                model.train(self.training == modes.TRAINING)
            yield
        finally:
            for module, training in before:
                module.training = training


def _completed(given: Sequence[str], defaults: Sequence[str], taken: set[str], kind: str) -> Any:
    if len(given) > len(defaults) > 0:
        raise ExportError(f"{len(given)} {kind}_names given for {len(defaults)} {kind}s")
    names = list(given[: len(defaults)])
    for stem in defaults[len(given) :]:
        spellings = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(1)))
        names.append(next(name for name in spellings if name not in taken))
        taken.add(names[-1])
    return names


def check_file(f: File) -> None:
    is_path = isinstance(f, str | os.PathLike) and f != ""
    if not (f is None or is_path or (hasattr(f, "write") and not isinstance(f, io.TextIOBase))):
        raise ExportError(f"f must be a path or a binary file, not {f!r}")

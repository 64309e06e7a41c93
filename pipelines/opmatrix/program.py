"""A PyTorch function with its inputs: run eagerly, or exported."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

import exporter
from exporter.torch_private import pytree
from pipelines.opmatrix.compare import Expectation
from pipelines.opmatrix.tolerances import DEFAULT, Tolerances

Tensors = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    inputs: Tensors
    #: Inputs of other sizes. The axes in which they differ are exported as dynamic.
    resized: Tensors | None = None
    #: None where PyTorch does not define the values.
    tolerances: Tolerances | None = field(default_factory=lambda: DEFAULT)

    def _outputs(self, *tensors: torch.Tensor) -> Tensors:
        leaves = [x for x in pytree.tree_leaves(self.function(*tensors)) if x is not None]
        return tuple(x if isinstance(x, torch.Tensor) else torch.tensor(x) for x in leaves)

    def expectations(self) -> list[Expectation]:
        """What eager PyTorch gives, computed on the device that the inputs are on."""
        found = []
        for inputs in (self.inputs, *([self.resized] if self.resized else [])):
            feeds = {f"input_{i}": _to_numpy(x) for i, x in enumerate(inputs)}
            outputs, drew = self._eager(inputs, 0)
            # Some operators draw numbers that do not reach the result, such as dropout with p=0.
            is_random = drew and any(
                _differ(outputs, self._eager(inputs, seed)[0]) for seed in range(1, 33)
            )
            found.append(Expectation(feeds, outputs, None if is_random else self.tolerances))
        return found

    def _eager(self, inputs: Tensors, seed: int) -> tuple[list[np.ndarray], bool]:
        """The outputs, and whether they took random numbers."""
        generators = [torch.default_generator, *torch.cuda.default_generators]
        before = [generator.manual_seed(seed).get_state() for generator in generators]
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            outputs = [_to_numpy(x) for x in self._outputs(*_copies(inputs))]
        return outputs, not all(map(torch.equal, before, (g.get_state() for g in generators)))

    def export(self, opset: int) -> exporter.Trace:
        dynamic = tuple(
            {
                axis: f"n{size}"
                for axis, size in enumerate(example.shape)
                if size != other.shape[axis]
            }
            for example, other in zip(self.inputs, self.resized or self.inputs, strict=True)
        )
        return exporter.trace(
            self._outputs,
            _copies(self.inputs),
            opset_version=opset,
            dynamic_shapes=dynamic if self.resized else None,
            input_names=[f"input_{i}" for i in range(len(self.inputs))],
            # With no inputs, folding would leave nothing for ONNX to run.
            fold_constants=bool(self.inputs),
            check=False,  # the matrix itself compares with eager PyTorch
        )


def _copies(tensors: Tensors) -> Tensors:
    return tuple(x.detach().clone() for x in tensors)


def _differ(first: list[np.ndarray], second: list[np.ndarray]) -> bool:
    return [x.tobytes() for x in first] != [x.tobytes() for x in second]


def _to_numpy(tensor: torch.Tensor) -> np.ndarray:
    """A complex tensor becomes a real one with a last axis of 2, as in the exported model."""
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy().copy()

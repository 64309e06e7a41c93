"""Tensor functions that bypass the dispatcher, and would bake a value or a size into the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from exporter.capture.schemas import leaves
from exporter.capture.sizes import DATA_DEPENDENT
from exporter.errors import ExportError
from exporter.graph.values import SYMBOLIC
from exporter.registry import REPLACEMENTS
from exporter.torch_private import outside_capture, tensor_of_symbols

if TYPE_CHECKING:
    from exporter.capture.recorder import Recorder

_READERS = (torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.tolist)
_INDEX_TYPES = (torch.int64, torch.int32, torch.int16, torch.int8)
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]


class PythonCalls(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = self._call(func, args, kwargs or {})
        self._recorder.transcript.note(func, args, kwargs or {}, results)
        return results

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].clone()
        if func in REPLACEMENTS and self._recorder.sizes.operator is None:
            with self._recorder.operator(f"torch.{func.__name__}"):
                if (results := REPLACEMENTS[func](*args, **kwargs)) is not NotImplemented:
                    return results
        if func in (torch.tensor, torch.as_tensor) and args and _has_graph_values(args[0]):
            return tensor_of_symbols(*args, **kwargs)
        if func is torch.Tensor.new_tensor and len(args) > 1 and _has_graph_values(args[1]):
            return tensor_of_symbols(
                args[1], **{"dtype": args[0].dtype, "device": args[0].device, **kwargs}
            )
        if self._recorder.sizes.operator is None and (func in _READERS or func == _SET_DATA):
            with outside_capture(), self._recorder.operator(f"Tensor.{func.__name__}"):
                if func == _SET_DATA:
                    raise ExportError("assigning to .data is not supported; use copy_")
                contents = self._recorder.read(args[0]).const
                if contents is not None:
                    copy = func(contents.clone(), *args[1:], **kwargs)
                    if isinstance(copy, np.ndarray):
                        copy.flags.writeable = False  # a write would not reach the tensor
                    return copy
                if func is not torch.Tensor.tolist:
                    raise ExportError(DATA_DEPENDENT)
            return _items(args[0])
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            args = (*_selected(args[0], _with_numbers(args[1])), *args[2:])
        sizes = self._recorder.sizes
        outer, sizes.function = sizes.function, getattr(func, "__name__", "a PyTorch function")
        try:
            return func(*args, **kwargs)
        finally:
            sizes.function = outer


def _with_numbers(index: Any) -> Any:
    """Indexing asks a 0-d tensor for its value, but takes a symbolic number as it is."""
    if isinstance(index, tuple):
        return tuple(_with_numbers(part) for part in index)
    if isinstance(index, slice):
        return slice(*_with_numbers((index.start, index.stop, index.step)))
    is_number = isinstance(index, torch.Tensor) and index.ndim == 0
    return index.item() if is_number and index.dtype in _INDEX_TYPES else index


def _selected(tensor: torch.Tensor, index: Any) -> tuple[torch.Tensor, Any]:
    """Apply the positions that come from data, whose bounds indexing would want to check."""
    if isinstance(index, torch.Tensor) and index.dtype == torch.bool and index.ndim == 0:
        return tensor.unsqueeze(0), index.unsqueeze(0)
    parts = list(index) if isinstance(index, tuple) else [index]
    places = [
        i for i, x in enumerate(parts) if isinstance(x, torch.SymInt) and not x.node.has_hint()
    ]
    for place in reversed(places):
        if any(part is ... for part in parts[:place]):
            axis = -sum(map(_axes_indexed, parts[place:]))
        else:
            axis = sum(map(_axes_indexed, parts[:place]))
        tensor = tensor.select(axis, parts.pop(place))
    return tensor, tuple(parts) if places else index


def _axes_indexed(part: Any) -> int:
    if part is None or isinstance(part, bool):
        return 0
    if isinstance(part, torch.Tensor) and part.dtype in (torch.bool, torch.uint8):
        return part.ndim
    return 1


def _items(tensor: torch.Tensor) -> Any:
    return [_items(row) for row in tensor] if tensor.ndim else tensor.item()


def _has_graph_values(data: Any) -> bool:
    is_nested = isinstance(data, list | tuple)
    return any(
        isinstance(x, (*SYMBOLIC, torch.Tensor) if is_nested else SYMBOLIC) for x in leaves(data)
    )

"""Tensor functions that bypass the dispatcher, and would bake a value or a size into the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode

from exporter.capture.schemas import leaves
from exporter.capture.sizes import DATA_DEPENDENT
from exporter.errors import ExportError
from exporter.graph.values import SYMBOLIC
from exporter.torch_private import outside_capture, tensor_of_symbols

if TYPE_CHECKING:
    from exporter.capture.recorder import Recorder

_READERS = (torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.tolist)
_SET_DATA = torch.Tensor.data.__set__  # type: ignore[attr-defined]


def _equal(x: torch.Tensor, other: torch.Tensor) -> Any:
    return x.shape == other.shape and (x == other).all().item()


def _allclose(*args: Any, **kwargs: Any) -> Any:
    return torch.isclose(*args, **kwargs).all().item()


# The operators return a plain bool, where these return a symbolic one.
_TO_BOOL: dict[Any, Any] = {
    torch.equal: _equal,
    torch.Tensor.equal: _equal,
    torch.allclose: _allclose,
    torch.Tensor.allclose: _allclose,
}


class PythonCalls(TorchFunctionMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = self._call(func, args, kwargs or {})
        self._recorder.transcript.note(func, (args, kwargs or {}), results)
        return results

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func in _TO_BOOL:
            return _TO_BOOL[func](*args, **kwargs)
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
                    return func(contents.clone(), *args[1:], **kwargs)
                if func is not torch.Tensor.tolist:
                    raise ExportError(DATA_DEPENDENT)
            return _items(args[0])
        sizes = self._recorder.sizes
        outer, sizes.function = sizes.function, getattr(func, "__name__", "a PyTorch function")
        try:
            return func(*args, **kwargs)
        finally:
            sizes.function = outer


def _items(tensor: torch.Tensor) -> Any:
    return [_items(row) for row in tensor] if tensor.ndim else tensor.item()


def _has_graph_values(data: Any) -> bool:
    is_nested = isinstance(data, list | tuple)
    return any(
        isinstance(x, (*SYMBOLIC, torch.Tensor) if is_nested else SYMBOLIC) for x in leaves(data)
    )

"""Puts weights into a model, or streams them to disk straight from the tensors' memory."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import onnx
import torch

from exporter.errors import ExportError
from exporter.graph import dtypes

#: Protobuf cannot read a larger message.
PROTOBUF_LIMIT = 2**31 - 1
#: Past this, the copy of the weights that a self-contained model holds starts to matter.
LARGE = 64 << 20
#: Runtimes want small tensors, such as shapes, inside the model.
_ALWAYS_INLINE = 8192
_LARGEST_COPY = 12 << 20
_PAGE = 4096
_GRAPH_FIELD, _INITIALIZER_FIELD, _RAW_DATA_FIELD = 7, 5, 9

Weights = Mapping[str, torch.Tensor]


def _header(name: str, tensor: torch.Tensor) -> onnx.TensorProto:
    dims = [*tensor.shape, 2] if tensor.is_complex() else tensor.shape
    return onnx.TensorProto(name=name, dims=dims, data_type=dtypes.onnx_type(tensor.dtype))


def _memory(tensor: torch.Tensor) -> Any:
    flat = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous()
    return flat.as_strided([flat.numel()], [1]).view(torch.uint8).numpy().data


def _write(tensor: torch.Tensor, sink: IO[bytes]) -> None:
    """A transposed weight has to be copied, so a large one goes in parts."""
    count = 1 if tensor.is_contiguous() else 1 + tensor.nbytes // _LARGEST_COPY
    for part in tensor.chunk(count) if count > 1 else [tensor]:
        sink.write(_memory(part))


def inline(name: str, tensor: torch.Tensor) -> onnx.TensorProto:
    proto = _header(name, tensor)
    proto.raw_data = bytes(_memory(tensor))
    return proto


def _external(name: str, tensor: torch.Tensor, file: Path, offset: int) -> onnx.TensorProto:
    proto = _header(name, tensor)
    proto.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", file.name), ("offset", offset), ("length", tensor.nbytes)):
        proto.external_data.add(key=key, value=str(value))
    return proto


def _field(number: int, length: int) -> bytes:
    """The tag and length that open a length-delimited protobuf field."""
    encoded = [number << 3 | 2]
    while length >= 0x80:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A failed export leaves the previous file as it was."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as sink:
            yield sink
        partial.replace(path)
    except OSError as error:
        raise ExportError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _stream(model: onnx.ModelProto, weights: Weights, sink: IO[bytes]) -> None:
    """Write the model with `weights` as further initializers, without copying them."""
    openings = []
    for name, tensor in weights.items():
        header = _header(name, tensor).SerializeToString() + _field(_RAW_DATA_FIELD, tensor.nbytes)
        openings.append(_field(_INITIALIZER_FIELD, len(header) + tensor.nbytes) + header)
    graph = model.graph.SerializeToString()
    envelope = onnx.ModelProto()
    envelope.CopyFrom(model)
    envelope.ClearField("graph")
    length = len(graph) + sum(map(len, openings)) + sum(x.nbytes for x in weights.values())
    sink.write(envelope.SerializeToString() + _field(_GRAPH_FIELD, length) + graph)
    for opening, tensor in zip(openings, weights.values(), strict=True):
        sink.write(opening)
        _write(tensor, sink)


def attach(
    model: onnx.ModelProto,
    weights: Weights,
    f: str | os.PathLike[str] | IO[bytes] | None,
    external_data: bool | None,
) -> None:
    """Add the initializers to `model`, and write it to `f` if that is given."""
    total = sum(tensor.nbytes for tensor in weights.values())
    fits = total + model.ByteSize() + 1024 * len(weights) <= PROTOBUF_LIMIT
    if isinstance(f, str | os.PathLike):
        path = Path(f)
        if not fits or (total > LARGE if external_data is None else external_data):
            _write_external(model, weights, path)
            return
        with _replacing(path) as sink:
            _stream(model, weights, sink)
    elif external_data or not fits:
        why = "external_data" if fits else "a model past 2 GB"
        raise ExportError(f"{why} needs a second file: pass a file path as `f`")
    elif f is not None:
        _stream(model, weights, f)
    _embed(model, weights)


def _embed(model: onnx.ModelProto, weights: Weights) -> None:
    for name, tensor in weights.items():
        # Filled in place, since appending a finished message would copy its data once more.
        proto = model.graph.initializer.add()
        proto.CopyFrom(_header(name, tensor))
        proto.raw_data = bytes(_memory(tensor))


def _write_external(model: onnx.ModelProto, weights: Weights, path: Path) -> None:
    large = {name: x for name, x in weights.items() if x.nbytes > _ALWAYS_INLINE}
    _embed(model, {name: x for name, x in weights.items() if name not in large})
    data_path = path.with_name(f"{path.name}.data")
    with _replacing(path) as sink, _replacing(data_path) as data:
        for name, tensor in large.items():
            data.write(bytes(-data.tell() % _PAGE))  # aligned, so that runtimes can map it
            model.graph.initializer.append(_external(name, tensor, data_path, data.tell()))
            _write(tensor, data)
        sink.write(model.SerializeToString())

"""Run by a Python that has onnxruntime: prints the newest opset and IR version that it loads.

The model is written out by hand, since that Python may have no ONNX.
"""

from __future__ import annotations

import importlib

_HIGHEST = 99
_OLDEST_OPSET, _OLDEST_IR = 13, 7


def _number(tag: int, value: int) -> bytes:
    return bytes([tag << 3, value])


def _field(tag: int, content: bytes) -> bytes:
    return bytes([tag << 3 | 2, len(content)]) + content


def _identity_model(opset: int, ir_version: int) -> bytes:
    float_tensor = _field(2, _field(1, _number(1, 1) + _field(2, b"")))
    node = _field(1, b"x") + _field(2, b"y") + _field(4, b"Identity")
    ends = _field(11, _field(1, b"x") + float_tensor) + _field(12, _field(1, b"y") + float_tensor)
    graph = _field(1, node) + _field(2, b"g") + ends
    return _number(1, ir_version) + _field(7, graph) + _field(8, _number(2, opset))


def _loads(opset: int, ir_version: int) -> bool:
    runtime = importlib.import_module("onnxruntime")
    model = _identity_model(opset, ir_version)
    try:
        runtime.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception:  # its errors have no common base
        return False
    return True


if __name__ == "__main__":
    opset = next(n for n in range(_OLDEST_OPSET, _HIGHEST) if not _loads(n, _OLDEST_IR)) - 1
    ir_version = next(n for n in range(_OLDEST_IR, _HIGHEST) if not _loads(_OLDEST_OPSET, n)) - 1
    if opset >= _OLDEST_OPSET:
        print(opset, ir_version)

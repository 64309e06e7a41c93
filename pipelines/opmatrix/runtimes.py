"""The two ways to run a model: onnxruntime, and ONNX's reference evaluator."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from pipelines.opmatrix.cases import OLDEST

Feeds = Mapping[str, np.ndarray]
Run = Callable[[Feeds], list[Any]]

OTHER = {"reference": "onnxruntime", "onnxruntime": "reference"}
_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\((\d+)\)")
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
#: The IR version of opset 18.
_OLDEST_IR = 8


def has_cuda_provider() -> bool:
    return _CUDA in onnxruntime.get_available_providers()


def open_session(model: onnx.ModelProto, device: str, without: Sequence[str] = ()) -> Any:
    """`without` names graph optimizers to leave out."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    on_gpu = device == "cuda" and has_cuda_provider()
    providers: list[Any] = [(_CUDA, {"use_tf32": "0"}), _CPU] if on_gpu else [_CPU]
    session = onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        providers=providers,
        enable_fallback=False,
        disabled_optimizers=set(without),
    )
    if on_gpu and _CUDA not in session.get_providers():
        raise RuntimeError(f"onnxruntime dropped {_CUDA}")
    return session


def provider_note(device: str) -> str:
    """Holds for every session, since `open_session` refuses any other provider."""
    name = f"onnxruntime {onnxruntime.__version__}"
    if device == "cpu":
        return f"{name} ran the models on {_CPU}."
    if has_cuda_provider():
        return f"{name} ran the models on {_CUDA}, leaving to the CPU the nodes that it cannot run."
    return (
        f"Only PyTorch ran on the GPU: {name} has no CUDA provider, so it ran the models on "
        f"{_CPU}. Install onnxruntime-gpu to run them on the GPU."
    )


def load(runtime: str, model: onnx.ModelProto, device: str, without: Sequence[str] = ()) -> Run:
    if runtime == "onnxruntime":
        session = open_session(model, device, without)
    else:
        from onnx.reference import ReferenceEvaluator  # if this breaks, it is this stage's failure

        session = ReferenceEvaluator(model)
    names = [x.name for x in model.graph.input]
    # Copies, so that a runtime that writes to its inputs cannot mislead the next.
    return lambda feeds: session.run(None, {name: feeds[name].copy() for name in names})


def empty_model(opset: int) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=_OLDEST_IR)
    model.opset_import.add(version=opset)
    return model


def identity_model(opset: int = OLDEST) -> onnx.ModelProto:
    model = empty_model(opset)
    model.graph.node.add(op_type="Identity", input=["x"], output=["y"])
    model.graph.input.add(name="x").type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model.graph.output.add(name="y")
    return model


@functools.cache
def runtime_opset() -> int:
    """The newest opset of the installed ONNX that onnxruntime loads.

    Never less than the oldest, so a runtime that loads nothing fails and is not taken to lag.
    """
    for opset in range(onnx.defs.onnx_opset_version(), OLDEST, -1):
        try:
            open_session(identity_model(opset), "cpu")
        except Exception:
            continue
        return opset
    return OLDEST


def missing_kernels(model: onnx.ModelProto, device: str) -> list[str]:
    """The operator versions that onnxruntime lacks, if it would load their older versions."""
    older, missing = onnx.ModelProto(), list[str]()
    older.CopyFrom(model)
    while True:
        try:
            open_session(older, device)
        except Exception as error:
            found = _NO_KERNEL.search(str(error))
            if not found or not OLDEST < int(found[2]) <= older.opset_import[0].version:
                return []
            missing.append(f"{found[1]}-{found[2]}")
            older.opset_import[0].version = int(found[2]) - 1
        else:
            return missing


def lag_note() -> str:
    return (
        f"Runtime lag: onnx {onnx.__version__} defines opset {onnx.defs.onnx_opset_version()}, and "
        f"onnxruntime {onnxruntime.__version__} loads up to {runtime_opset()}. Cases at newer "
        "opsets were checked with the checker, shape inference and the reference evaluator only."
    )

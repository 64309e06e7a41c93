"""Element types, and which of them onnxruntime has kernels for."""

from __future__ import annotations

import functools

import torch
from onnx import TensorProto

from exporter.errors import ExportError
from exporter.torch_private import outside_capture

FLOAT8 = {
    torch.float8_e4m3fn: TensorProto.FLOAT8E4M3FN,
    torch.float8_e4m3fnuz: TensorProto.FLOAT8E4M3FNUZ,
    torch.float8_e5m2: TensorProto.FLOAT8E5M2,
    torch.float8_e5m2fnuz: TensorProto.FLOAT8E5M2FNUZ,
}
_ONNX_TYPES = {
    **FLOAT8,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.int64: TensorProto.INT64,
    torch.int32: TensorProto.INT32,
    torch.int16: TensorProto.INT16,
    torch.int8: TensorProto.INT8,
    torch.uint8: TensorProto.UINT8,
    torch.uint16: TensorProto.UINT16,
    torch.uint32: TensorProto.UINT32,
    torch.uint64: TensorProto.UINT64,
    torch.bool: TensorProto.BOOL,
}
FROM_ONNX: dict[int, torch.dtype] = {code: dtype for dtype, code in _ONNX_TYPES.items()}
FROM_SCHEMA = {
    f"tensor({TensorProto.DataType.Name(code).lower()})": dtype
    for dtype, code in _ONNX_TYPES.items()
}
HALVES = (torch.float16, torch.bfloat16)

_LETTERS = {
    "f": (torch.float32, torch.float16),  # runtimes widen float16 themselves where they must
    "d": (torch.float64,),
    "l": (torch.int64,),
    "i": (torch.int32,),
    "s": (torch.int16,),
    "c": (torch.int8,),
    "C": (torch.uint8,),
    "U": (torch.uint32, torch.uint64),
    "?": (torch.bool,),
}
# What every onnxruntime since 1.20 runs on the CPU. An operator that is not listed takes
# whatever its schema allows.
_KERNEL_LETTERS = {
    "f": "Acos Acosh Asin Asinh Atan Atanh Attention AveragePool Celu Col2Im Conv ConvTranspose "
    "Cosh Det Elu Erf GRU Gelu GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid "
    "HardSwish Hardmax InstanceNormalization LRN LSTM LeakyRelu LpPool MaxUnpool Mean Mish "
    "MaxRoiPool Multinomial PRelu RNN Selu Sinh Softplus Softsign Tan ThresholdedRelu Cos",
    "fd": "BatchNormalization Ceil DFT DepthToSpace Exp Floor Gemm IsInf IsNaN LayerNormalization "
    "Log LogSoftmax LpNormalization RMSNormalization Reciprocal Round STFT Sigmoid Sin Softmax "
    "RoiAlign SpaceToDepth Sqrt Sum Tanh",
    "fdi": "ArgMax ArgMin ReduceMean Relu",
    "fdli": "Add Clip CumSum Div Einsum EyeLike Greater GreaterOrEqual Less LessOrEqual MatMul Max "
    "Min Mul Neg Pow Range ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum "
    "ReduceSumSquare Sub TopK",
    "fli": "ReduceL1 ReduceL2 ReduceLogSum",
    "fdli?": "Equal",
    "fdl": "Trilu",
    "fdlc": "Unique",
    "fdliC": "Where",
    "fdcC": "MaxPool",
    "ficC": "Resize",
    "fliC?": "NonZero",
    "fdlicC?": "Pad",
    "fdliscC": "Abs Mod Sign",
    "fdliscC?": "Expand Tile ScatterElements ScatterND",
    "CU": "BitShift",
}
KERNELS = {
    op_type: frozenset(dtype for letter in letters for dtype in _LETTERS[letter])
    for letters, op_types in _KERNEL_LETTERS.items()
    for op_type in op_types.split()
}
# Each type, then the types that hold all of its values exactly.
_SMALL = (torch.int32, torch.int64, torch.float32, torch.float64)
_WIDER = {
    torch.bool: (torch.uint8, *_SMALL),
    torch.uint8: _SMALL,
    torch.int8: _SMALL,
    torch.int16: _SMALL,
    torch.uint16: _SMALL,
    torch.int32: (torch.int64, torch.float64),
    torch.uint32: (torch.int64, torch.float64),
    torch.float16: (torch.float32,),
    torch.bfloat16: (torch.float32,),
    **dict.fromkeys(FLOAT8, (torch.float32,)),
}
_TAKE_FLOAT8 = ("Cast", "DequantizeLinear", "Identity", "Reshape", "Shape")


def stored(dtype: torch.dtype) -> torch.dtype:
    """The type in the graph: a complex tensor is a real one with a trailing axis of 2."""
    return dtype.to_real() if dtype.is_complex else dtype


def onnx_type(dtype: torch.dtype) -> int:
    if stored(dtype) not in _ONNX_TYPES:
        raise ExportError(f"{dtype} is not supported")
    return _ONNX_TYPES[stored(dtype)]


def opmath(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch's kernels do their arithmetic."""
    return torch.float32 if dtype in HALVES else dtype


@functools.cache
def saturates(dtype: torch.dtype) -> bool:
    """Whether PyTorch turns too large a number into this type's largest. Releases differ."""
    with outside_capture():
        return bool(torch.tensor(1e9).to(dtype).float().isfinite())


def runnable(op_type: str, dtype: torch.dtype, allowed: frozenset[torch.dtype]) -> torch.dtype:
    """`dtype` itself, or the narrowest lossless type in which the operator can run."""
    kernels = KERNELS.get(op_type, allowed)
    if op_type not in _TAKE_FLOAT8:
        kernels = kernels.difference(FLOAT8)
    for candidate in (dtype, *_WIDER.get(dtype, ())):
        if candidate in kernels and candidate in allowed:
            return candidate
    raise ExportError(
        f"onnxruntime has no {op_type} kernel for {dtype}, and a narrower type would lose precision"
    )

"""Every use of PyTorch's private modules, so that a new PyTorch breaks one file at most."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import sympy
import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._dynamo.source import ConstantSource
from torch._export.utils import _compiling_state_context
from torch._ops import HigherOrderOperator, OpOverload
from torch._refs import tensor as tensor_of_symbols
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.fx.experimental.symbolic_shapes import (
    DimDynamic,
    GuardOnDataDependentSymNode,
    ShapeEnv,
    statically_known_true,
)
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

__all__ = [
    "FakeTensor",
    "FakeTensorMode",
    "GuardOnDataDependentSymNode",
    "HigherOrderOperator",
    "OpOverload",
    "ShapeEnv",
    "TorchDispatchMode",
    "decomposition_table",
    "enable_python_dispatcher",
    "pytree",
    "statically_known_true",
    "tensor_of_symbols",
]

outside_capture: Callable[[], contextlib.AbstractContextManager[Any]] = _disable_current_modes


# Some of the switches below are global to the process.
_ONE_AT_A_TIME = threading.RLock()


def _unchecked_packed_sequences() -> contextlib.AbstractContextManager[Any]:
    """Recurrent modules check a packed sequence's batch size by reading it into Python."""

    def skipping(check: Callable[..., None]) -> Callable[..., None]:
        return lambda module, x, hidden, sizes: (
            None if sizes is not None else check(module, x, hidden, sizes)
        )

    patches = contextlib.ExitStack()
    for kind in (torch.nn.RNNBase, torch.nn.LSTM):
        patches.enter_context(
            mock.patch.object(kind, "check_forward_args", skipping(kind.check_forward_args))
        )
    return patches


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """Tell model code that it is being exported, and let composite operators arrive whole."""
    with (
        _ONE_AT_A_TIME,
        _unchecked_packed_sequences(),
        torch.compiler.set_stance("force_eager"),
        _compiling_state_context(),
        torch.no_grad(),
        torch._C._AutoDispatchBelowADInplaceOrView(),
    ):
        yield


def running_modules() -> list[torch.nn.Module]:
    """The modules that are being called, innermost first."""
    call, modules = torch.nn.Module._call_impl.__code__, []
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        if frame.f_code is call:
            modules.append(frame.f_locals["self"])
    return modules


def schema_of(func: OpOverload) -> Any:
    return func._schema


def is_composite(func: OpOverload) -> bool:
    """Whether PyTorch itself defines the operator by calling other operators."""
    return func._can_decompose()


def new_fake(
    mode: FakeTensorMode,
    shape: Sequence[Any],
    strides: Sequence[Any] | None,
    dtype: torch.dtype,
    device: torch.device,
) -> FakeTensor:
    with torch._C._DisableTorchDispatch():
        if strides is None:
            meta = torch.empty(shape, dtype=dtype, device="meta")
        else:
            meta = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        return FakeTensor(mode, meta, device)


def twin_of(mode: FakeTensorMode, fake: torch.Tensor) -> FakeTensor:
    """Copies the metadata as it is, without the symbolic arithmetic of making a tensor."""
    device = fake.device
    with in_kernel_invocation_manager(mode):
        return FakeTensor(mode, fake, device)


def new_symbol(env: ShapeEnv, name: str, example: int, low: int, high: int | None) -> torch.SymInt:
    symbol = env.create_symbol(
        example,
        ConstantSource(name),
        DimDynamic.DYNAMIC,
        positive=example > 0 or None,  # sympy itself would answer `n > 0`, and leave no guard
        do_not_specialize_zero_one=True,
    )
    env.var_to_range[symbol] = ValueRanges(low, int_oo if high is None else high)
    return env.create_symintnode(symbol, hint=example)  # type: ignore[return-value]


def new_unknown_size(env: ShapeEnv) -> torch.SymInt:
    size = env.create_unbacked_symint()
    env.var_to_range[size.node.expr] = ValueRanges(0, int_oo)
    return size


def example_values(env: Any) -> dict[sympy.Symbol, sympy.Integer]:
    return env.backed_var_to_val if hasattr(env, "backed_var_to_val") else env.var_to_val


def expression(number: Any) -> sympy.Basic:
    """The sympy form of a number, with all that is known about its symbols substituted."""
    return number.node.expr if hasattr(number, "node") else sympy.sympify(number)


def original_expression(number: Any) -> sympy.Basic:
    return number.node._expr

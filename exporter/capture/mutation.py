"""Lowers operators that write to an argument: `add_`, `add.out`, `unsqueeze_`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from exporter import registry
from exporter.capture import aliases, rules
from exporter.capture.aliases import slot_of
from exporter.capture.schemas import Operator, describe, functional_form, leaves
from exporter.errors import ExportError

if TYPE_CHECKING:
    from exporter.capture.recorder import Recorder

aten = torch.ops.aten


def lower(recorder: Recorder, func: Any, given: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    op = describe(func)
    for rule in registry.rules_for(op.name, recorder.g.has_opset, False):
        if (results := rules.apply(recorder, rule, func, args, kwargs)) is not NotImplemented:
            recorder.lowerings_run.add(rule.name)
            return results
    if func in (aten.resize_.default, aten.resize_as_.default):
        shape = args[1].shape if func is aten.resize_as_.default else args[1]
        return _resize(recorder, given[0], shape)
    functional = functional_form(func)
    if functional is None:
        if not op.is_composite:
            raise ExportError("it writes to an argument and has no functional form")
        with recorder:
            return func.decompose(*args, **kwargs)
    if torch.Tag.inplace_view in func.tags:
        return change_view(recorder, given[0], lambda x: functional(x, *args[1:], **kwargs))
    if outputs := _write_results(recorder, describe(func), functional, args, kwargs):
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
    return given[0] if isinstance(given[0], torch.Tensor) else None


def _write_results(
    recorder: Recorder, op: Operator, functional: Any, args: Any, kwargs: dict[str, Any]
) -> list[Any]:
    """Write to the `out` arguments, which it returns, or else to the first argument."""
    args, _ = op.bind(args, kwargs)  # the functional form may lack this one's defaults
    outputs = [kwargs.pop(name) for name in op.written if name in kwargs]
    targets = leaves(outputs or args[0])
    if outputs and any(a.name == "dtype" for a in describe(functional).keywords):
        kwargs["dtype"] = kwargs.get("dtype") or targets[0].dtype
    with recorder:
        results = leaves(functional(*args, **kwargs))
    for target, result in zip(targets, results, strict=True):
        if target.shape != result.shape:
            if not outputs:
                raise ExportError(f"a result of shape {result.shape} does not fit {target.shape}")
            _resize(recorder, target, result.shape)
        with recorder:
            result = result.to(target.dtype)
        aliases.write(recorder, target, result)
    return outputs


def change_view(recorder: Recorder, tensor: torch.Tensor, change: Any) -> torch.Tensor:
    """Make `tensor` itself become `change(tensor)`. Its earlier views keep a twin as parent."""
    if recorder.track(tensor) is not tensor:
        raise ExportError("it changes the shape of a parameter or buffer in place")
    old = slot_of(tensor)
    old.tensor = recorder.inference.twin(tensor)
    old.tensor.slot = old  # type: ignore[attr-defined]
    with recorder:
        changed = change(old.tensor)
    with recorder.fake_mode:
        tensor.data = changed
    tensor.layout_id = None  # type: ignore[attr-defined]
    tensor.slot = slot_of(changed)  # type: ignore[attr-defined]
    slot_of(tensor).tensor = tensor
    return tensor


def _resize(recorder: Recorder, tensor: torch.Tensor, shape: Any) -> torch.Tensor:
    def resized(x: torch.Tensor) -> torch.Tensor:
        blank = x.new_zeros(shape)
        if x.numel() == 0:
            return blank
        if blank.numel() > x.numel():
            raise ExportError("growing a tensor in place leaves its new elements undefined")
        return x.as_strided(shape, blank.stride())

    return change_view(recorder, tensor, resized)


def check_shared_memory(recorder: Recorder) -> None:
    """Inputs and weights are separate in the graph, so a write to one cannot reach another."""
    for roots in recorder.roots_by_storage.values():
        for written in (root for root in roots if root.version):
            if any(
                other is not written and _overlap(written.source, other.source) for other in roots
            ):
                raise ExportError(
                    "the model writes to an input or buffer that shares memory with another one"
                )


def _overlap(first: Any, second: Any) -> bool:
    def extent(x: torch.Tensor) -> tuple[int, int]:
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
        return x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size() * (x.numel() > 0)

    (start, end), (other_start, other_end) = extent(first), extent(second)
    return start < other_end and other_start < end

"""Takes one case through every stage. No stage's failure or gap stops another from running."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import onnx
import torch

import exporter
from exporter.torch_private import GuardOnDataDependentSymNode
from pipelines.opmatrix import runtimes, samples
from pipelines.opmatrix.blame import blame
from pipelines.opmatrix.cases import Case, catalogue
from pipelines.opmatrix.compare import Fault, difference, fault_of
from pipelines.opmatrix.isolation import enter_stage
from pipelines.opmatrix.nodes import nested
from pipelines.opmatrix.program import Expectation, Program
from pipelines.opmatrix.result import Result

REFRESH = "python -m pipelines.opmatrix.refresh"
TORCH_RELEASE = ".".join(torch.__version__.split(".")[:2])
_STATIC_CHECKS: dict[str, Callable[[onnx.ModelProto], object]] = {
    "checker": lambda model: onnx.checker.check_model(model),
    "shape inference": lambda model: onnx.shape_inference.infer_shapes(
        model, check_type=True, strict_mode=True
    ),
}


def prepare() -> None:
    """Load what every case needs, once, before any child is forked."""
    warnings.simplefilter("ignore")
    samples.opinfos()
    exporter.lowerings()


def run_case(case: Case) -> Result:
    warnings.simplefilter("ignore")
    result = Result()
    _run_stages(case, result)
    if case.device == "cuda":
        torch.cuda.synchronize()  # a device-side assert spoils the process, so let it end here
    return result


def _fail(result: Result, stage: str, fault: Fault) -> None:
    result.failures.append(f"{stage}: {fault.summary}")
    result.details += [f"{stage}: {fault.detail}"] if fault.detail else []


def _was_surveyed(case: Case) -> bool:
    """Whether the catalogue saw these very inputs."""
    return case.device == "cpu" and catalogue().torch == TORCH_RELEASE


def _run_stages(case: Case, result: Result) -> None:
    enter_stage("eager")
    try:
        program = samples.program_for(case.sample, case.device)
        expectations = program.expectations()
    except Exception as error:
        if _was_surveyed(case):
            _fail(result, "eager", fault_of(error))
        else:
            result.skipped = f"eager: {fault_of(error).summary}"
        return
    opset = case.opset or onnx.defs.onnx_opset_version()
    if (model := _export(case, program, opset, result)) is None:
        return
    for stage, check in _STATIC_CHECKS.items():
        enter_stage(stage)
        try:
            check(model)
        except Exception as error:
            _fail(result, stage, fault_of(error))
    enter_stage("onnxruntime")
    if opset > runtimes.runtime_opset():
        result.notes.append(runtimes.lag_note())
    else:
        result.notes.append(runtimes.provider_note(case.device))
        _run_model("onnxruntime", model, case.device, expectations, result)
    _run_model("reference", model, case.device, expectations, result)


def _export(case: Case, program: Program, opset: int, result: Result) -> onnx.ModelProto | None:
    enter_stage("export")
    listed = catalogue().refuses(case.sample, opset)
    try:
        trace = program.export(opset)
        result.versions = {
            op_type: onnx.defs.get_schema(op_type, opset).since_version
            for op_type in set(op_types(trace.model))
        }
    except Exception as error:
        is_expected = listed or (not _was_surveyed(case) and _is_deliberate(error))
        if isinstance(error, exporter.ExportError) and is_expected:
            result.gaps.append(f"export: {refusal_reason(error)}")
        else:
            _fail(result, "export", fault_of(error))
        return None
    if listed and _was_surveyed(case):
        _fail(result, "export", Fault(f"unexpected pass: it is listed as refused. Run {REFRESH}"))
    result.lowerings = {name: sorted(emitted) for name, emitted in trace.lowerings.items()}
    return trace.model


def _is_deliberate(error: Exception) -> bool:
    """The exporter also reports a crash inside a lowering as a refusal, with it as the cause."""
    return isinstance(error.__cause__, GuardOnDataDependentSymNode | None)


def refusal_reason(error: exporter.ExportError) -> str:
    return str(error).partition("\n")[0][:200]


def op_types(model: onnx.ModelProto) -> list[str]:
    return [node.op_type for outer in model.graph.node for node in nested(outer)]


def _run_model(
    stage: str, model: onnx.ModelProto, device: str, expectations: list[Expectation], result: Result
) -> None:
    for feeds, outputs, has_values in expectations:
        enter_stage(stage)
        try:
            fault = difference(runtimes.load(stage, model, device)(feeds), outputs, has_values)
        except Exception as error:
            fault = fault_of(error)
        if fault is None:
            continue
        if stage == "onnxruntime" and (missing := runtimes.missing_kernels(model, device)):
            result.missing_kernels = missing
            return
        enter_stage(f"{stage}, replayed node by node")
        gaps, operator, detail = blame(stage, model, device, feeds, outputs, has_values)
        if not gaps:
            summary = f"{operator}: {fault.summary}" if operator else fault.summary
            _fail(result, stage, Fault(summary, f"{fault.detail}\n{detail}".strip()))
            return
        result.gaps += [f"{stage}: {gap.reason}" for gap in gaps]

"""Exports samples of every operator and type, to learn which lowerings each one reaches."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import torch

from pipelines.opmatrix import samples, stages
from pipelines.opmatrix.cases import LOWEST, OLDEST, Sample
from pipelines.opmatrix.compare import difference
from pipelines.opmatrix.isolation import Child, Died, enter_stage
from pipelines.opmatrix.program import Program
from pipelines.opmatrix.recordings import Recording

#: How many of an operator's samples the full tier takes, in each type.
SAMPLES_BY_TYPE = {
    "float32": 8,
    "float16": 2,
    "float64": 2,
    "int32": 2,
    "int64": 3,
    "uint8": 1,
    "bool": 2,
    "complex64": 2,
}
#: The reference evaluator takes minutes over the largest samples.
_MAX_ELEMENTS = 10_000
_ROUGH = {
    ("special.bessel_j0", "float64"),  # PyTorch's is off by up to 4e-7, measured against mpmath
    ("special.bessel_j1", "float64"),
    # Moving each input by one unit in the last place moves PyTorch's result by over 10%.
    ("nn.functional.multi_head_attention_forward", "float16"),
}


@dataclass
class Finding:
    sample: Sample
    refusal: str | None = None
    #: By opset: each lowering that ran, with the ONNX operators that it emitted.
    lowerings: dict[int, dict[str, set[str]]] = field(default_factory=dict)
    #: Roughly what it costs to run. No clock, so that two surveys choose the same cases.
    weight: int = 0


@functools.cache
def child() -> Child:
    return Child(seconds=120)


def survey(operator: str, dtype: str, exhaustive: bool = False) -> list[Finding]:
    try:
        count = child().call(_count, operator, dtype)
    except Died:
        return []
    limit = count if exhaustive else SAMPLES_BY_TYPE[dtype]
    # OpInfo lists its simplest samples first, so take the first and a scatter of the rest.
    order = sorted(range(count), key=lambda n: n and zlib.crc32(f"{operator}{dtype}{n}".encode()))
    found = (examine(Sample(operator, dtype, number)) for number in sorted(order[:limit]))
    return list(filter(None, found))


def examine(sample: Sample) -> Finding | None:
    try:
        return child().call(_examine, sample)
    except Died as death:  # keep a crash that is ours, so that the matrix shows it
        return None if str(death).startswith("eager") else Finding(sample)


def refusal_at_lowest(sample: Sample) -> str | None:
    return child().call(_refusal_at_lowest, sample)


def _refusal_at_lowest(sample: Sample) -> str | None:
    return _export(samples.program_for(sample, "cpu"), Recording(), Finding(sample), LOWEST)


def _count(operator: str, dtype: str) -> int:
    enter_stage("eager")
    return len(samples.opinfo_samples(operator, dtype, "cpu"))


def _examine(sample: Sample) -> Finding | None:
    """None where PyTorch itself gives no result to compare with."""
    enter_stage("eager")
    finding = Finding(sample)
    try:
        program = samples.program_for(sample, "cpu")
        feeds, outputs, tolerances = program.expectations()[0]
    except Exception:
        return None
    size = sum(x.size for x in (*feeds.values(), *outputs))
    if size > _MAX_ELEMENTS or (tolerances and _is_rough(sample, program, outputs)):
        return None
    finding.weight = size // 200 + sample.number // 20  # the samples before it have to be made too
    enter_stage("export")
    newest = onnx.defs.onnx_opset_version()
    export = functools.partial(_export, program, Recording(), finding)
    finding.refusal = export(OLDEST)
    if finding.refusal or sample.dtype == "float32":
        export(newest)
    if finding.lowerings.get(newest) not in (None, finding.lowerings.get(OLDEST)):
        for opset in range(OLDEST + 1, newest):
            export(opset)
    return finding


def _is_rough(sample: Sample, program: Program, outputs: list[np.ndarray]) -> bool:
    """Whether PyTorch's own result is too uncertain to be held to the tolerance."""
    if (sample.operator, sample.dtype) in _ROUGH:
        return True
    if sample.dtype != "float16":
        return False
    wider = tuple(x.float() if x.dtype == torch.float16 else x for x in program.inputs)
    try:
        truth = replace(program, inputs=wider).expectations()[0].outputs
        rounded = [a.astype(b.dtype) for a, b in zip(truth, outputs, strict=True)]
    except Exception:  # the sample names its type in an argument too
        return False
    return difference(outputs, rounded, program.tolerances) is not None


def _export(program: Program, recording: Recording, finding: Finding, opset: int) -> str | None:
    """The reason for a refusal. A crash has none, so the matrix will show it as a failure."""
    try:
        trace = recording.trace_at(opset) or program.export(opset)
    except Exception as error:
        return stages.refusal_reason(error)
    recording.add(trace)
    finding.lowerings[opset] = trace.lowerings
    if len(finding.lowerings) == 1:
        nodes = stages.op_types(trace.model)
        finding.weight += (
            20
            + 5 * len(trace.lowerings)
            + len(nodes) * (10 if {"Loop", "Scan"} & set(nodes) else 1)
        )
    return None

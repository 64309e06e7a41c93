"""Exports samples of every operator and type, to learn which lowerings each one reaches."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass, field

import onnx

import exporter
from pipelines.opmatrix import samples, stages
from pipelines.opmatrix.cases import OLDEST, Sample
from pipelines.opmatrix.isolation import Child, Died, enter_stage
from pipelines.opmatrix.own_cases import OWN_CASES
from pipelines.opmatrix.program import Program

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
    limit = count if exhaustive or operator in OWN_CASES else SAMPLES_BY_TYPE[dtype]
    # OpInfo lists its simplest samples first, so take the first and a scatter of the rest.
    order = sorted(range(count), key=lambda n: n and zlib.crc32(f"{operator}{dtype}{n}".encode()))
    found = []
    for sample in (Sample(operator, dtype, number) for number in sorted(order[:limit])):
        try:
            finding = child().call(_examine, sample)
        except Died as death:  # keep a crash that is ours, so that the matrix shows it
            finding = None if str(death).startswith("eager") else Finding(sample)
        found += [finding] if finding else []
    return found


def _count(operator: str, dtype: str) -> int:
    enter_stage("eager")
    return len(samples.programs(operator, dtype, "cpu"))


def _examine(sample: Sample) -> Finding | None:
    """None where PyTorch itself gives no result to compare with."""
    enter_stage("eager")
    program, finding = samples.program_for(sample, "cpu"), Finding(sample)
    try:
        feeds, outputs, _ = program.expectations()[0]
    except Exception:
        if sample.operator in OWN_CASES:
            return finding
        return None
    finding.weight = sum(x.size for x in (*feeds.values(), *outputs)) // 200
    enter_stage("export")
    newest = onnx.defs.onnx_opset_version()
    finding.refusal = _export(program, OLDEST, finding)
    if finding.refusal or sample.dtype == "float32":
        _export(program, newest, finding)
    if finding.lowerings.get(newest) not in (None, finding.lowerings.get(OLDEST)):
        for opset in range(OLDEST + 1, newest):
            _export(program, opset, finding)
    return finding


def _export(program: Program, opset: int, finding: Finding) -> str | None:
    try:
        trace = program.export(opset)
    except exporter.ExportError as error:
        return stages.refusal_reason(error)
    except Exception:  # not a refusal, so the matrix will show it as a failure
        return None
    finding.lowerings[opset] = trace.lowerings
    if len(finding.lowerings) == 1:
        nodes = stages.op_types(trace.model)
        finding.weight += 20 + len(nodes) * (10 if {"Loop", "Scan"} & set(nodes) else 1)
    return None

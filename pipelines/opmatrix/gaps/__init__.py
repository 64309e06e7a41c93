"""Known faults of onnx.reference and onnxruntime, each with a node that shows it."""

from __future__ import annotations

import re

from pipelines.opmatrix.gaps import of_onnxruntime, of_reference
from pipelines.opmatrix.gaps.gap import Gap, OptimizerGap
from pipelines.opmatrix.nodes import Call

GAPS: list[Gap] = [*of_reference.GAPS, *of_onnxruntime.GAPS]


def find_gap(runtime: str, call: Call, symptom: str) -> Gap | None:
    matching = (gap for gap in GAPS if gap.runtime == runtime and gap.matches(call, symptom))
    return next((gap for gap in matching if gap.is_open), None)


def find_optimizer_gap(error: str) -> Gap | None:
    known = (gap for gap in GAPS if isinstance(gap, OptimizerGap) and gap.is_open)
    return next((gap for gap in known if re.search(gap.symptom, error)), None)

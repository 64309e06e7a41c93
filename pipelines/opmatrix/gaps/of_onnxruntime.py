"""Known faults of onnxruntime."""

from pipelines.opmatrix.gaps.gap import Gap

GAPS: list[Gap] = []

"""Known faults of reference."""

from pipelines.opmatrix.gaps.gap import Gap

GAPS: list[Gap] = []

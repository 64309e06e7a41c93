"""What running one case found."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Result:
    #: One line for each stage that failed. It starts with the stage and holds no values.
    failures: list[str] = field(default_factory=list)
    #: Values and tracebacks, for whoever debugs the failure.
    details: list[str] = field(default_factory=list)
    #: The reasons of the known gaps that the case ran into.
    gaps: list[str] = field(default_factory=list)
    #: Why there was nothing to run.
    skipped: str | None = None
    #: Sentences that the whole run says once.
    notes: list[str] = field(default_factory=list)
    #: Operator versions that are too new for onnxruntime, such as "RandomUniform-22".
    missing_kernels: list[str] = field(default_factory=list)
    #: Each lowering that ran, with the ONNX operators that it emitted.
    lowerings: dict[str, list[str]] = field(default_factory=dict)
    #: The version of each ONNX operator in the model.
    versions: dict[str, int] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return not (self.failures or self.gaps or self.skipped)

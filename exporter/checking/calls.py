"""Compares the calls that the model makes on real tensors with those that were captured.

Where they are the same, the graph computes what the model does. Where they are not, the run is a
suspect, whose results are compared in a runtime once the graph is written.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy
import torch

from exporter.capture.formulas import Point, value_at
from exporter.capture.paths import Path
from exporter.capture.program import Capturer, Program
from exporter.capture.recorder import explain
from exporter.checking import memory
from exporter.checking.eager import Eager, Run
from exporter.checking.probes import Probes
from exporter.errors import ExportError, Location, location_of

_VARIATIONS = 3


class Departure(NamedTuple):
    """Where a real run left the captured path."""

    what: str
    location: Location | None


class Sample(NamedTuple):
    """A real run, to compare with the exported model."""

    point: Point
    variation: int
    outputs: list[torch.Tensor]
    departure: Departure | None


@dataclass
class Findings:
    #: The runs whose results may need comparing.
    samples: list[Sample] = field(default_factory=list)
    #: Conditions that the graph must check, since the model does something else outside them.
    required: list[sympy.Basic] = field(default_factory=list)

    @property
    def has_departure(self) -> bool:
        return any(x.departure for x in self.samples)


class Checker:
    def __init__(self, capture: Capturer, root: Path) -> None:
        self.capture, self.root = capture, root
        self.probes, self.eager = Probes(capture, root), Eager(capture.call, root)

    def check(self, all_results: bool) -> Findings:
        """With `all_results`, the runs that agree with the capture are kept as samples too."""
        probes, findings = self.probes, Findings()
        if all_results or not self._calls_settle_example():
            findings.samples.append(self._example())
        for point in probes.other_sizes():
            if self.serving(point) and (all_results or self._may_depart(point) is not False):
                findings.samples += self._sample(point, 0)
        guards = (x for path in self.root.walk() for x in path.program.guards)
        if findings.has_departure or any(x.is_about_data for x in guards):
            points = [probes.example, *(x.point for x in findings.samples if x.departure)]
            for variation in range(1, _VARIATIONS + 1):
                findings.samples += self._sample(points[-variation % len(points)], variation)
        for symbol, point in probes.empty_sizes():
            if self._may_depart(point):
                findings.required.append(sympy.Ge(symbol, 1, evaluate=False))
        return findings

    def _calls_settle_example(self) -> bool:
        """Whether a cheap run makes the captured calls, reads no values and leaves no state."""
        recorders = (path.program.recorder for path in self.root.walk())
        if any(x.has_bodies or x.copies.any_written or x.sizes.values for x in recorders):
            return False
        if any(path.program.stores_numbers for path in self.root.walk()):
            return False
        with self.eager.session() as session:
            try:
                run = session.run(self.probes.arguments(self.probes.example), calls_only=True)
            except Exception:
                return False
            if memory.may_remember(session, run, self.probes):
                return False
        return self.nearest(run, self.probes.example)[1] is None

    def _example(self) -> Sample:
        point = self.probes.example
        with self.eager.session() as session:
            try:
                run = session.run(self.probes.arguments(point))
            except Exception as error:
                reason = f"on the example's real tensors, the model raised {explain(error)}"
                raise ExportError(reason, location=location_of(error)) from error
            stores_numbers = any(x.program.stores_numbers for x in self.root.walk())
            is_suspect = stores_numbers or memory.may_remember(session, run, self.probes)
        if is_suspect:
            memory.refuse_remembering(self.eager, run, self.probes)
        return Sample(point, 0, run.outputs, self.nearest(run, point)[1])

    def _may_depart(self, point: Point) -> bool | None:
        """A cheap look at the calls alone. None if the model raises."""
        try:
            run = self.eager.run(self.probes.arguments(point), calls_only=True)
        except Exception:
            return None
        return not self.serving(point) or self.nearest(run, point)[1] is not None

    def _sample(self, point: Point, variation: int) -> list[Sample]:
        try:
            run = self.eager.run(self.probes.arguments(point, variation))
        except Exception:  # made-up inputs that the model rejects show nothing
            return []
        return [Sample(point, variation, run.outputs, self.nearest(run, point)[1])]

    def serving(self, point: Point) -> list[Program]:
        """The paths for these sizes. There are several if the model branches on data."""

        def serves(path: Path) -> bool:
            conditions = [*path.given, *(x.condition for x in path.program.guards)]
            return all(value_at(x, point) for x in path.program.dimensions.on_sizes(conditions))

        return [path.program for path in self.root.walk() if serves(path)]

    def nearest(self, run: Run, point: Point) -> tuple[Program, Departure | None]:
        """The path that the run followed furthest, and where it left that one."""
        reached = []
        for program in self.serving(point) or [self.root.program]:
            index = program.recorder.transcript.first_difference(run.transcript, point)
            if index is None:
                return program, None
            reached.append((index, program))
        index, program = max(reached, key=lambda pair: pair[0])
        return program, _departure(program.recorder.transcript.entries, run, index)


def _departure(captured: Any, run: Run, index: int) -> Departure:
    ours, real = captured[index], run.transcript.entries[index]
    if real.func == "outputs":
        what = "returns something else" if ours.func == "outputs" else f"does not call {ours.name}"
    else:
        what = f"calls {real.name}" + " with other arguments" * (ours.func == real.func)
    return Departure(what, real.location or ours.location or captured[index - 1].location)

"""Refuses a model whose result depends on what earlier calls left in it. A graph keeps nothing."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from exporter.capture.numbering import memory_key, needed_for
from exporter.capture.program import Program
from exporter.checking.eager import Run, Session
from exporter.checking.probes import Probes
from exporter.checking.results import difference
from exporter.errors import ExportError, location_of

_ADVICE = "a graph keeps nothing between runs, so pass that state as an input and return it"
#: A number that each call changes is moved on by this many calls, to get past any warm-up.
_MANY_CALLS = 1_000_000
_TOLERANCE = 1e-6


def refuse_updated_buffers(model: Any, program: Program) -> None:
    """Refuse if an output depends on the old contents of a buffer that the model writes to."""
    g, written = program.recorder.g, program.recorder.written
    if not written:
        return
    _, names = needed_for(g.main.outputs, g.main)
    read = {memory_key(g.constants[name]) for name in names & g.constants.keys()}
    for slot, location in written.items():
        if slot.source is not None and memory_key(slot.source) in read:
            name = _name_of(slot.source, model)
            raise ExportError(f"the model reads and updates {name}; {_ADVICE}", location=location)


def _name_of(tensor: torch.Tensor, model: Any) -> str:
    named = model.named_buffers() if isinstance(model, torch.nn.Module) else ()
    return next((f"its buffer {name}" for name, x in named if x is tensor), "one of its tensors")


def refuse_remembering(session: Session, first: Run, probes: Probes, is_suspect: bool) -> None:
    """If the first run changed the model, the same inputs must still give the same results."""
    is_suspect = is_suspect or bool(session.changed_tensors())
    if not (is_suspect or session.snapshot.has_changed()):
        return
    numbers = [(x, key, x[key]) for x, key, _ in session.snapshot.changed_numbers()]
    if not (numbers or is_suspect) and _repeats_its_calls(session, first, probes):
        return
    earlier = {0: first}
    with contextlib.suppress(Exception):  # the model may reject these values
        earlier[1] = session.run(probes.arguments(probes.example, variation=1))
    for holder, key, old in numbers:
        holder[key] += (holder[key] - old) * _MANY_CALLS
    for variation, run in earlier.items():
        try:
            again = session.run(probes.arguments(probes.example, variation))
        except Exception as error:
            reason = f"the model fails when it is called again; {_ADVICE}"
            raise ExportError(reason, location=location_of(error)) from error
        _refuse_difference(run, again)


def _repeats_its_calls(session: Session, first: Run, probes: Probes) -> bool:
    """A cheap look, which is enough where the change was only bookkeeping."""
    with session.undone(), contextlib.suppress(Exception):
        again = session.run(probes.arguments(probes.example), calls_only=True)
        return first.transcript.first_difference(again.transcript, {}) is None
    return False


def _refuse_difference(first: Run, again: Run) -> None:
    pairs = zip(again.outputs, first.outputs, strict=False)
    if len(again.outputs) != len(first.outputs) or any(difference(*x, _TOLERANCE) for x in pairs):
        index = first.transcript.first_difference(again.transcript, {}) or 0
        entries = [*first.transcript.entries[index:], *again.transcript.entries[index:]]
        raise ExportError(
            f"the model gives another result when it is called again; {_ADVICE}",
            location=next((x.location for x in entries if x.location), None),
        )

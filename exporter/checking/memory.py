"""Refuses a model whose result depends on what earlier calls left in it. A graph keeps nothing."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from exporter.capture import trees
from exporter.capture.numbering import memory_key, needed_for
from exporter.capture.program import Program
from exporter.checking.ageing import Ageing
from exporter.checking.eager import Eager, Run, Session
from exporter.checking.probes import Probes
from exporter.checking.results import difference
from exporter.errors import ExportError, location_of

_ADVICE = "a graph keeps nothing between runs, so pass that state as an input and return it"
#: Inputs this many times larger move a running minimum or maximum.
_LOUD = 1000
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


def may_remember(session: Session, first: Run, probes: Probes) -> bool:
    """After the first run, a cheap look that clears a model whose changes are only bookkeeping."""
    if session.changed_tensors():
        return True
    if not session.snapshot.has_changed():
        return False
    ageing = Ageing(session)
    with contextlib.suppress(Exception):
        again = session.run(probes.arguments(probes.example), calls_only=True)
        ageing.measure()
        is_repeated = first.transcript.first_difference(again.transcript, {}) is None
        return not (is_repeated and ageing.is_steady)
    return True


def refuse_remembering(eager: Eager, first: Run, probes: Probes) -> None:
    """Calls change this model. Its results must not depend on which came before, or how many."""
    with eager.session() as session:
        try:
            variation, fresh = 1, session.run(probes.arguments(probes.example, 1))
        except Exception:  # the model rejects these values
            variation, fresh = 0, first
            _run_again(session, probes.arguments(probes.example))
        ageing = Ageing(session)
        with contextlib.suppress(Exception):
            session.run(trees.map_leaves(_louder, probes.arguments(probes.example, 2 * variation)))
        ageing.measure()
        _refuse_difference(first, _run_again(session, probes.arguments(probes.example)))
        for turn in ageing.turns:
            with ageing.much_later(turn):
                again = _run_again(session, probes.arguments(probes.example, variation))
            _refuse_difference(fresh, again)


def _louder(_: trees.Path, leaf: Any) -> Any:
    is_real = isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
    return leaf * _LOUD if is_real else leaf


def _run_again(session: Session, arguments: Any) -> Run:
    try:
        return session.run(arguments)
    except Exception as error:
        reason = f"the model fails when it is called again; {_ADVICE}"
        raise ExportError(reason, location=location_of(error)) from error


def _refuse_difference(first: Run, again: Run) -> None:
    pairs = zip(again.outputs, first.outputs, strict=False)
    if len(again.outputs) != len(first.outputs) or any(difference(*x, _TOLERANCE) for x in pairs):
        index = first.transcript.first_difference(again.transcript, {}) or 0
        entries = [*first.transcript.entries[index:], *again.transcript.entries[index:]]
        raise ExportError(
            f"the model gives another result when it is called again; {_ADVICE}",
            location=next((x.location for x in entries if x.location), None),
        )

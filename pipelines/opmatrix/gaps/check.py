"""Runs a gap's example, so that the list of gaps cannot go stale in either direction."""

from __future__ import annotations

import re

from pipelines.opmatrix import runtimes
from pipelines.opmatrix.blame import symptom
from pipelines.opmatrix.compare import Fault, fault_of
from pipelines.opmatrix.gaps import GAPS
from pipelines.opmatrix.gaps.gap import Gap, OptimizerGap, installed
from pipelines.opmatrix.isolation import enter_stage
from pipelines.opmatrix.result import Result


def check_gap(position: int) -> Result:
    return check(GAPS[position])


def _load(gap: OptimizerGap) -> Fault | None:
    try:
        runtimes.open_session(gap.model, "cpu")
    except Exception as error:
        return fault_of(error)
    return None


def check(gap: Gap) -> Result:
    runtime, other = installed(gap.runtime), runtimes.OTHER[gap.runtime]
    if not gap.has_begun:
        return Result(skipped=f"{runtime} is older than this gap")
    if isinstance(gap, OptimizerGap):
        enter_stage(gap.runtime)
        fault = _load(gap)
    else:
        enter_stage(other)
        wanted = gap.call.second_opinion(gap.runtime)
        if isinstance(wanted, Fault):
            return Result(skipped=f"{installed(other)} cannot run the example: {wanted.summary}")
        enter_stage(gap.runtime)
        fault = symptom(gap.call, gap.call.run(gap.runtime), wanted)
    if fault is None and gap.is_certain:
        advice = f"set fixed_in for the gap {gap}"
        return Result(failures=[f"{gap.runtime}: unexpected pass with {runtime}; {advice}"])
    if fault is None:
        is_news = gap.is_open and not gap.fixed_in
        note = f"Unexpected pass: {runtime} no longer has the known gap {gap} ({gap.reason})."
        return Result(notes=[note] if is_news else [])
    if gap.is_open and re.search(gap.symptom, fault.summary):
        return Result(gaps=[f"{gap.runtime}: {gap.reason}"])
    failure = f"{gap.runtime}: {gap.operator}: {fault.summary}"
    return Result(failures=[failure], details=[fault.detail])

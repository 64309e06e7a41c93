"""The two pins of a bump, as errors and the ids of tests quote them."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache

from pipelines.results.model import JobResult


def pin_names(job: JobResult, before: JobResult) -> frozenset[str]:
    """The versions and commits of both pins. None, unless the two jobs ran with different pins."""
    if not (job.record and before.record) or job.record.pin == before.record.pin:
        return frozenset()
    records = (job.record, before.record)
    names = {name for record in records for name in (record.pin, record.installed) if name}
    # A version such as 1.18 could as well be a value.
    return frozenset(name for name in names if name.count(".") > 1 or len(name) >= 40)


def without_pins(text: str, pins: Collection[str]) -> str:
    return _pattern(frozenset(pins)).sub("…", text) if pins else text


@lru_cache(maxsize=16)
def _pattern(pins: frozenset[str]) -> re.Pattern[str]:
    longest_first = sorted(pins, key=len, reverse=True)
    return re.compile(rf"(?<![\d.])(?:{'|'.join(map(re.escape, longest_first))})(?!\.?\d)")

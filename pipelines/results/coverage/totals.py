"""The state of a line, and the sums over many."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

# Each state holds the bits of the worse ones, so `|` keeps the best result of two uploads.
MISS, PARTIAL, HIT = 0, 1, 3
BRANCHES = 4

#: Line number to state.
Lines = dict[int, int]


def branching(taken: int, total: int) -> int:
    return BRANCHES | (MISS if taken == 0 else HIT if taken >= total else PARTIAL)


def merge(into: Lines, lines: Lines) -> None:
    for number, state in lines.items():
        into[number] = into.get(number, MISS) | state


def floored(percent: Fraction) -> float:
    return math.floor(percent * 100) / 100


@dataclass(frozen=True)
class Totals:
    files: int = 0
    #: Lines that branch.
    branches: int = 0
    hits: int = 0
    misses: int = 0
    partials: int = 0

    @classmethod
    def of(cls, files: Iterable[Lines]) -> Totals:
        states: Counter[int] = Counter()
        count = 0
        for lines in filter(None, files):
            states.update(lines.values())
            count += 1
        branches = sum(states[state | BRANCHES] for state in (HIT, MISS, PARTIAL))
        sums = (states[state] + states[state | BRANCHES] for state in (HIT, MISS, PARTIAL))
        return cls(count, branches, *sums)

    @property
    def lines(self) -> int:
        return self.hits + self.misses + self.partials

    @property
    def percent(self) -> float | None:
        """Floored to two places; None with no line to cover."""
        return floored(Fraction(100 * self.hits, self.lines)) if self.lines else None

    def change_from(self, base: Totals | None) -> float | None:
        """In points. The difference is taken before it is floored."""
        if not (base and base.lines and self.lines):
            return None
        return floored(100 * (Fraction(self.hits, self.lines) - Fraction(base.hits, base.lines)))

"""How far a running command has got, from what it has written to its log."""

from __future__ import annotations

import re
from pathlib import Path

from pipelines.progress import Amount

_TAIL_BYTES = 1 << 20
#: Ninja, lit, CTest and the op matrix count their work; pytest and make give a percentage.
_MARK = re.compile(
    rb"collected (?P<tests>\d+) items?(?: /.* (?P<selected>\d+) selected)?"
    rb"|\[(?P<shared>\d+) items?\]"
    rb"|^\[(?P<built>\d+)/(?P<targets>\d+)\] |\[ *(?P<percent>\d+)%\]"
    rb"|(?:^ *|\()(?P<ran>\d+)(?:/| of )(?P<planned>\d+)(?: Test +#|\)\r?$)"
    rb"|(?P<cases>\d[\d,]*) of (?P<matrix>\d[\d,]*) cases\b",
    re.MULTILINE,
)


class LogProgress:
    """Call it for the latest amount. Each call reads only what is new."""

    def __init__(self, log: Path) -> None:
        self._log, self._position, self._tests = log, 0, 0
        self._amount: Amount | None = None

    def __call__(self) -> Amount | None:
        try:
            start = max(self._position, self._log.stat().st_size - _TAIL_BYTES)
            with self._log.open("rb") as file:
                file.seek(start)
                text = file.read(_TAIL_BYTES).rpartition(b"\n")[0]
        except OSError:  # the command has not begun
            return None
        self._position = start + len(text)
        for mark in _MARK.finditer(text):
            found = {name: text for name, text in mark.groupdict().items() if text}
            self._take({name: int(text[:12].replace(b",", b"")) for name, text in found.items()})
        return self._amount

    def _take(self, numbers: dict[str, int]) -> None:
        if "percent" in numbers:
            total, unit = (self._tests, "tests") if self._tests else (100, "percent")
            self._amount = Amount(total * numbers["percent"] // 100, total, unit)
        elif "built" in numbers:
            self._amount = Amount(numbers["built"], numbers["targets"], "targets")
        elif "ran" in numbers or "cases" in numbers:
            done, total = numbers.values()
            self._amount = Amount(done, total, "tests")
        else:
            self._tests = min(numbers.values())
            self._amount = Amount(0, self._tests, "tests")

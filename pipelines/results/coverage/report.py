"""What one coverage report says, in any format."""

from __future__ import annotations

from dataclasses import dataclass, field

from pipelines.results.coverage.totals import Lines, merge

MAX_LINES = 3_000_000
MAX_FILES = 200_000


@dataclass
class Report:
    #: By the path that the report gives.
    files: dict[str, Lines] = field(default_factory=dict)
    #: Folders that those paths may be relative to.
    roots: list[str] = field(default_factory=list)
    _size: int = 0

    def add(self, name: str, lines: Lines) -> None:
        known = self.files.setdefault(name, {})
        self._size -= len(known)
        merge(known, lines)
        self._size += len(known)
        self.check(0)

    def check(self, unadded: int) -> None:
        if self._size + unadded > MAX_LINES or len(self.files) + len(self.roots) > MAX_FILES:
            raise ValueError(f"it covers more than {MAX_LINES:,} lines or {MAX_FILES:,} files")

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Place = tuple[str, int]


@dataclass
class Impact:
    """One upstream change, and the places in this repository that it reaches."""

    kind: Literal["api", "package", "path", "requirement", "runtime", "operator", "tests"]
    what: str
    change: str
    places: list[Place] = field(default_factory=list)
    detail: str = ""
    commit: str | None = None
    lowerings: list[str] = field(default_factory=list)
    #: What upstream offers instead, by the name that it replaces.
    replacements: dict[str, str] = field(default_factory=dict)

    @property
    def used_at(self) -> list[str]:
        return [f"{path}:{line}" for path, line in self.places]

    def to_json(self) -> dict[str, object]:
        return {
            "what": self.what,
            "change": self.change,
            "used_at": self.used_at,
            "uses": len(self.places),
            "kind": self.kind,
            "detail": self.detail,
            "commit": self.commit,
            "lowerings": self.lowerings,
            "replacements": self.replacements,
        }


def in_order(places: Iterable[Place]) -> list[Place]:
    return sorted(set(places))

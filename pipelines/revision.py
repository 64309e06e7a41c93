from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["commit", "release", "weekly"]


@dataclass(frozen=True)
class Revision:
    """One state of a dependency, under every name known for it.

    A commit always has `commit`. A release or weekly always has `version`, and has `commit` and
    `tag` where upstream could say.
    """

    kind: Kind
    version: str | None = None
    commit: str | None = None
    tag: str | None = None

    @property
    def name(self) -> str:
        return (self.commit if self.kind == "commit" else self.version) or ""

    @property
    def short_name(self) -> str:
        return self.name[:10] if self.kind == "commit" else self.name

"""A finished bump as plain data, which is all that publishing needs."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from bot.git.branches import BRANCH_PREFIX

COMMIT = re.compile(r"[0-9a-f]{40}")
PIN_NAME = re.compile(r"\w[\w.+!-]{0,99}")


class Held(Exception):
    """The bump waits for a person. The message says why."""


@dataclass(frozen=True)
class Proposal:
    dependency: str
    base: str
    old: str
    new: str
    #: The pin's commit, or the last repair on top of it. None when there is nothing to push.
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    title: str = ""
    body: str = ""
    #: Someone asked for this, so an earlier refusal or retreat does not hold it back.
    requested: bool = False
    #: Push even if the branch already holds the same change.
    refresh: bool = False
    #: The upstream commits that a retreat stops short of.
    blocked_by: list[str] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)
    triage: dict[str, Any] = field(default_factory=dict)

    @property
    def branch(self) -> str:
        return BRANCH_PREFIX + self.dependency

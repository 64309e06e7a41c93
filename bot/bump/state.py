"""What the bot remembers in the body of a bump's pull request."""

from __future__ import annotations

from dataclasses import dataclass, field

from bot.github import GitHub, Pull
from bot.github.description import find_mark, with_state

PAUSE_LABEL = "bot:paused"
MARK = "bump"


def is_paused(pull: Pull) -> bool:
    return pull.has_label(PAUSE_LABEL)


@dataclass(frozen=True)
class BumpState:
    dependency: str = ""
    old: str = ""
    new: str = ""
    #: The upstream commits that a retreat stopped short of.
    blocked_by: list[str] = field(default_factory=list)
    #: Labels and reviewers are still to be added.
    unannounced: bool = False
    #: A bisect of this update has finished, with or without an answer.
    bisected: bool = False
    #: Keys of failures, by the upstream commit that was shown to cause them.
    culprits: dict[str, list[str]] = field(default_factory=dict)
    last_good: str = ""
    #: The workflows start a bisect, and a retreat, only once for each update.
    bisect_started: bool = False
    retreat_wanted: bool = False
    retreat_started: bool = False
    #: The commit of the base branch on which this update was last ordered to be made again.
    refreshed_for: str = ""

    @classmethod
    def of(cls, pull: Pull) -> BumpState:
        """Blank where there is none, as after someone rewrote the body."""
        mark = find_mark(pull.body, MARK)
        return (mark and mark.read(cls)) or cls()

    def store(self, github: GitHub, pull: Pull) -> Pull:
        return github.pulls.update(pull, body=with_state(pull.body, MARK, self))

"""GitHub, through PyGithub, which is imported by the first request and not before.

    github = connect(checkout)
    pull = github.pulls.get(12)
    github.sticky(pull.number, "triage").write("2 new failures")

Every failure is a `GitHubError`, which is a `UserError`. All calls are safe from several threads.
"""

from bot.github.client import GitHub, connect
from bot.github.comments import Sticky
from bot.github.errors import GitHubError, Unavailable, ignoring
from bot.github.location import Location, has_token, locate
from bot.github.marker import Mark, read_mark, with_mark
from bot.github.model import Artifact, Job, Pull, Run, Status

__all__ = [
    "Artifact",
    "GitHub",
    "GitHubError",
    "Job",
    "Location",
    "Mark",
    "Pull",
    "Run",
    "Status",
    "Sticky",
    "Unavailable",
    "connect",
    "has_token",
    "ignoring",
    "locate",
    "read_mark",
    "with_mark",
]

"""What changed upstream between two revisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bot.upstream.commits import Commit
from bot.upstream.impact.finding import Impact
from bot.upstream.requirements import Floor
from bot.upstream.spec import (
    SpecDiff,
)
from pipelines.revision import Revision

if TYPE_CHECKING:
    from bot.upstream.impact.python_api import ApiDiff


@dataclass(frozen=True)
class Changes:
    name: str
    old: Revision
    new: Revision
    web_url: str | None = None
    #: In `new` and not in `old`, newest first.
    commits: list[Commit] = field(default_factory=list)
    #: In `old`, with no cherry-pick of them in `new`.
    only_in_old: list[Commit] = field(default_factory=list)
    merge_base: str | None = None
    backwards: bool = False
    #: No branch or tag upstream leads to the old commit any more.
    rewritten: bool = False
    commits_unavailable: str | None = None
    spec: SpecDiff = field(default_factory=SpecDiff)
    spec_from_wheels: bool = False
    spec_unavailable: str | None = None
    requirements: list[Floor] = field(default_factory=list)
    impact: list[Impact] = field(default_factory=list)
    #: The Python names of both sides, where impact could compare them.
    api: ApiDiff | None = None

    def with_lowerings(self, lowerings: Mapping[str, Sequence[str]]) -> Changes:
        """A copy that also knows which lowerings emit each operator type."""
        from bot.upstream.impact.operators import operator_changes

        impacts = {(item.kind, item.what, item.change, item.detail): item for item in self.impact}
        for operator, item in operator_changes(self.spec).items():
            if names := lowerings.get(operator.name):
                key = (item.kind, item.what, item.change, item.detail)
                impacts[key] = replace(impacts.get(key, item), lowerings=sorted(set(names)))
        return replace(self, impact=list(impacts.values()))

    def steps(self) -> list[Commit]:
        """The line of first parents from the merge base to `new`, oldest first, for a bisect."""
        by_sha, sha, line = {commit.sha: commit for commit in self.commits}, self.new.commit, []
        while sha in by_sha:
            line.append(by_sha[sha])
            sha = next(iter(line[-1].parents), None)
        return line[::-1]

    def to_json(self) -> dict[str, object]:
        return {
            "from": self.old.name,
            "to": self.new.name,
            "commits": list(map(_commit_json, self.commits)),
            "only_in_old": list(map(_commit_json, self.only_in_old)),
            "backwards": self.backwards,
            "rewritten": self.rewritten,
            "commits_unavailable": self.commits_unavailable,
            "spec": self.spec.to_json(),
            "spec_unavailable": self.spec_unavailable,
            "requirements": [floor._asdict() for floor in self.requirements],
            "impact": [item.to_json() for item in self.impact],
        }


def _commit_json(commit: Commit) -> dict[str, object]:
    return {
        "sha": commit.sha,
        "subject": commit.subject,
        "author": commit.author,
        "cancelled_by": commit.cancelled_by,
        "backported": commit.backported,
        "docs_or_ci": commit.is_docs_or_ci,
    }

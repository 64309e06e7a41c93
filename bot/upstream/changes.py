"""What changed upstream between two revisions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from bot.git.checkout import Tree
from bot.git.log import cancel_reverts
from bot.upstream.commits import Commit, load_files, match_backports, undoes
from bot.upstream.impact.finding import Impact
from bot.upstream.requirements import REQUIREMENT_FILES, Floor, diff_requirements
from bot.upstream.snapshot import GitSnapshot, Snapshot, WheelSnapshot, prefetch
from bot.upstream.source import VERSION_FILE, Upstream
from bot.upstream.spec import (
    CHANGELOGS,
    OPSET_FILE,
    SPEC_FILES,
    Operator,
    SpecDiff,
    diff_specs,
    read_schemas,
)
from bot.upstream.urls import is_onnx
from bot.upstream.versions import parse_version
from pipelines.errors import UserError
from pipelines.revision import Revision

if TYPE_CHECKING:
    from bot.upstream.impact.python_api import ApiDiff


@dataclass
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


def compare(upstream: Upstream, old: Revision, new: Revision, tree: Tree | None = None) -> Changes:
    """With `tree`, also what the changes mean for the repository that it belongs to."""
    old, new = upstream.complete(old), upstream.complete(new)
    changes = Changes(upstream.dependency.name, old, new, upstream.web_url)
    versions = [parse_version(side.version or "") for side in (old, new)]
    changes.backwards = bool(versions[0] and versions[1] and versions[1] < versions[0])
    sides: list[Snapshot]
    if old.commit and new.commit and upstream.has_commits(old.commit, new.commit):
        _read_history(upstream, changes, old.commit, new.commit)
        sides = [GitSnapshot(upstream, old.commit), GitSnapshot(upstream, new.commit)]
    else:
        sides = _without_history(upstream, changes)
    if not sides:
        return changes
    changes.spec_from_wheels = any(isinstance(side, WheelSnapshot) for side in sides)
    try:
        _read_contents(upstream, changes, sides[0], sides[1], tree)
    except UserError as error:
        if not changes.spec_from_wheels:
            raise
        changes.spec_unavailable = " ".join(str(error).split())
    return changes


def _read_contents(
    upstream: Upstream, changes: Changes, old: Snapshot, new: Snapshot, tree: Tree | None
) -> None:
    prefetch([old, new], [*SPEC_FILES, *REQUIREMENT_FILES, VERSION_FILE])
    changes.requirements = diff_requirements(old, new)
    if is_onnx(upstream.dependency) or OPSET_FILE in new.listing:
        changes.spec = diff_specs(old.spec(), new.spec())
        if changes.new.commit and not changes.new.tag:
            changes.spec.unreleased = _unreleased(upstream, changes)
    if tree:
        from bot.upstream.impact.assess import assess

        changes.impact = assess(upstream, changes, old, new, tree)


def _unreleased(upstream: Upstream, changes: Changes) -> list[Operator]:
    operators = sorted([*changes.spec.added, *changes.spec.new_version])
    tagged = [version for version in upstream.releases if not version.is_prerelease]
    if not (operators and tagged):
        return []
    # Releases only gain operators, so any later one will do, and the nearest is least to fetch.
    declared = parse_version(changes.new.version or upstream.version_at(changes.new.name) or "")
    later = (
        version for version in tagged if declared and version.release[:2] > declared.release[:2]
    )
    files = upstream.read(upstream.releases[next(later, tagged[-1])].commit or "", CHANGELOGS)
    released = read_schemas(b"\n".join(files.values()))
    return [operator for operator in operators if operator not in released]


def _read_history(upstream: Upstream, changes: Changes, old: str, new: str) -> None:
    mirror = upstream.mirror
    changes.commits = Commit.read(mirror, new, f"^{old}")
    old_side = Commit.read(mirror, old, f"^{new}")
    load_files(mirror, [*changes.commits, *old_side], also=[old, new])
    cancel_reverts(changes.commits, undoes)
    changes.merge_base = mirror.attempt("merge-base", old, new) if old_side else old
    if not old_side:
        return
    if not changes.merge_base and mirror.run("rev-parse", "--is-shallow-repository") == "true":
        raise mirror.incomplete("shallow")
    changes.only_in_old = match_backports(changes.commits, old_side)
    tips = {*upstream.refs.branches.values(), *upstream.refs.tags.values()}
    if not changes.commits:
        changes.backwards = True
    elif tips and old not in tips and upstream.has_commits(*tips):
        others = "".join(f"^{tip}\n" for tip in tips).encode()
        changes.rewritten = bool(mirror.run("rev-list", "-1", old, "--stdin", stdin=others))


def _without_history(upstream: Upstream, changes: Changes) -> list[Snapshot]:
    """Say why there is no commit list, and find what else can be compared."""
    revisions = (changes.old, changes.new)
    lacking = [r for r in revisions if not (r.commit and upstream.has_commits(r.commit))]
    if upstream.url is None:
        changes.commits_unavailable = "no upstream repository is configured"
    elif upstream.failure:
        changes.commits_unavailable = "upstream could not be reached"
    else:
        what = {"commit": "commit", "release": "tag for", "weekly": "commit for"}
        names = " and ".join(f"no {what[r.kind]} {r.short_name}" for r in lacking)
        changes.commits_unavailable = f"upstream has {names}"
        changes.rewritten = changes.old.kind == "commit" and changes.old in lacking
    if all(revision.version for revision in revisions):
        return [WheelSnapshot(upstream, revision) for revision in revisions]
    if all(revision.version for revision in lacking):
        return [
            WheelSnapshot(upstream, r) if r in lacking else GitSnapshot(upstream, r.commit or "")
            for r in revisions
        ]
    if upstream.failure:
        raise upstream.failure
    changes.spec_unavailable = changes.commits_unavailable
    return []

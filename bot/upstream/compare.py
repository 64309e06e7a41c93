"""Works out what changed upstream between two revisions."""

from __future__ import annotations

from dataclasses import replace

from bot.git.checkout import Tree
from bot.git.log import cancel_reverts
from bot.upstream.changes import Changes
from bot.upstream.commits import Commit, load_files, match_backports, undoes
from bot.upstream.impact.assess import assess
from bot.upstream.requirements import REQUIREMENT_FILES, diff_requirements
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


def compare(upstream: Upstream, old: Revision, new: Revision, tree: Tree | None = None) -> Changes:
    """With `tree`, also what the changes mean for the repository that it belongs to."""
    old, new = upstream.complete(old), upstream.complete(new)
    versions = [parse_version(side.version or "") for side in (old, new)]
    backwards = bool(versions[0] and versions[1] and versions[1] < versions[0])
    changes = Changes(upstream.dependency.name, old, new, upstream.web_url, backwards=backwards)
    if old.commit and new.commit and upstream.has_commits(old.commit, new.commit):
        changes = _with_history(upstream, changes, old.commit, new.commit)
        sides = GitSnapshot(upstream, old.commit), GitSnapshot(upstream, new.commit)
        return _with_contents(upstream, changes, *sides, tree)
    return _without_history(upstream, changes, tree)


def _with_history(upstream: Upstream, changes: Changes, old: str, new: str) -> Changes:
    mirror = upstream.mirror
    commits, old_side = Commit.read(mirror, new, f"^{old}"), Commit.read(mirror, old, f"^{new}")
    load_files(mirror, [*commits, *old_side], also=[old, new])
    cancel_reverts(commits, undoes)
    if not old_side:
        return replace(changes, commits=commits, merge_base=old)
    merge_base = mirror.attempt("merge-base", old, new)
    if not merge_base and mirror.run("rev-parse", "--is-shallow-repository") == "true":
        raise mirror.incomplete("shallow")
    return replace(
        changes,
        commits=commits,
        merge_base=merge_base,
        only_in_old=match_backports(commits, old_side),
        backwards=changes.backwards or not commits,
        rewritten=bool(commits) and _is_abandoned(upstream, old),
    )


def _is_abandoned(upstream: Upstream, commit: str) -> bool:
    """Whether no branch or tag leads to it any more."""
    tips = {*upstream.refs.branches.values(), *upstream.refs.tags.values()}
    if not tips or commit in tips or not upstream.has_commits(*tips):
        return False
    others = "".join(f"^{tip}\n" for tip in tips).encode()
    return bool(upstream.mirror.run("rev-list", "-1", commit, "--stdin", stdin=others))


def _without_history(upstream: Upstream, changes: Changes, tree: Tree | None) -> Changes:
    """Say why there is no commit list, and compare the wheels where there are any."""
    revisions = (changes.old, changes.new)
    lacking = [r for r in revisions if not (r.commit and upstream.has_commits(r.commit))]
    why = _why_no_history(upstream, lacking)
    was_lost = changes.old.kind == "commit" and changes.old in lacking
    rewritten = was_lost and bool(upstream.url) and not upstream.failure
    changes = replace(changes, commits_unavailable=why, rewritten=rewritten)
    if not all(revision.version for revision in lacking):
        if upstream.failure:
            raise upstream.failure
        return replace(changes, spec_unavailable=why)
    from_wheels = revisions if all(revision.version for revision in revisions) else lacking
    old, new = (
        WheelSnapshot(upstream, r) if r in from_wheels else GitSnapshot(upstream, r.commit or "")
        for r in revisions
    )
    changes = replace(changes, spec_from_wheels=True)
    try:
        return _with_contents(upstream, changes, old, new, tree)
    except UserError as error:
        return replace(changes, spec_unavailable=" ".join(str(error).split()))


def _why_no_history(upstream: Upstream, lacking: list[Revision]) -> str:
    if upstream.url is None:
        return "no upstream repository is configured"
    if upstream.failure:
        return "upstream could not be reached"
    what = {"commit": "commit", "release": "tag for", "weekly": "commit for"}
    return "upstream has " + " and ".join(f"no {what[r.kind]} {r.short_name}" for r in lacking)


def _with_contents(
    upstream: Upstream, changes: Changes, old: Snapshot, new: Snapshot, tree: Tree | None
) -> Changes:
    prefetch([old, new], [*SPEC_FILES, *REQUIREMENT_FILES, VERSION_FILE])
    changes = replace(changes, requirements=diff_requirements(old, new))
    if is_onnx(upstream.dependency) or OPSET_FILE in new.listing:
        spec = diff_specs(old.spec(), new.spec())
        if changes.new.commit and not changes.new.tag:
            spec = replace(spec, unreleased=_unreleased(upstream, changes.new, spec))
        changes = replace(changes, spec=spec)
    return assess(upstream, changes, old, new, tree) if tree else changes


def _unreleased(upstream: Upstream, new: Revision, spec: SpecDiff) -> list[Operator]:
    """The operators of an untagged commit that no release has."""
    operators = sorted([*spec.added, *spec.new_version])
    tagged = [version for version in upstream.releases if not version.is_prerelease]
    if not (operators and tagged):
        return []
    # Releases only gain operators, so any later one will do, and the nearest is least to fetch.
    declared = parse_version(new.version or upstream.version_at(new.name) or "")
    later = (
        version for version in tagged if declared and version.release[:2] > declared.release[:2]
    )
    files = upstream.read(upstream.releases[next(later, tagged[-1])].commit or "", CHANGELOGS)
    released = read_schemas(b"\n".join(files.values()))
    return [operator for operator in operators if operator not in released]

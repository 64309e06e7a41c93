"""Chooses where a pin goes next. It never goes backwards."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from packaging.version import Version

from bot.upstream.index import newest_on_index
from bot.upstream.source import Upstream
from bot.upstream.versions import parse_version
from pipelines.errors import UserError
from pipelines.revision import Revision

_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")


def newest_revision(
    upstream: Upstream,
    current: Revision,
    *,
    needs_wheel: bool,
    needs_commit: bool = False,
    skip: Sequence[str] = (),
    branch: str | None = None,
    excluded: Callable[[str], object] = lambda version: False,
) -> Revision | None:
    """Where the pin should go next, or None.

    `skip` names targets that people turned down. `branch` is followed unless another track is
    configured. Versions that are `excluded` are passed over, like those in `ignore`.
    """
    track = upstream.dependency.track or branch
    if current.kind == "commit":
        current = upstream.complete(current)
    if track is None and (current.version or needs_wheel):
        track = "weekly" if current.kind == "weekly" else "releases"
    if track not in ("releases", "weekly"):
        return _newest_commit(upstream, upstream.complete(current), track, skip, needs_wheel)
    # Whoever turned one version down is not offered an older one in its place.
    floor = max(filter(None, map(parse_version, [current.version or "", *skip])), default=None)
    from_index = needs_wheel or track == "weekly" or upstream.url is None
    offers = (
        _from_index(upstream, floor, track)
        if from_index
        else _from_tags(upstream, floor, _cutoff(upstream))
    )
    for offer in offers:
        if _named_in(offer, upstream.dependency.ignore) or excluded(offer.version or ""):
            continue
        if _named_in(offer, skip) or not (current.version or _is_ahead(upstream, offer, current)):
            return None
        if offer.commit or not needs_commit:
            return offer
        if upstream.failure:
            raise upstream.failure
    return None


def newest_tag_before(upstream: Upstream, when: datetime) -> Version | None:
    """The highest release that upstream had tagged by then."""
    tagged = next(_from_tags(upstream, None, when), None)
    return parse_version(tagged.name) if tagged else None


def _named_in(revision: Revision, names: Iterable[str]) -> bool:
    """Each name is a commit, a tag, a version, or a range such as `1.19.*` or `>=2`."""
    return any(_is_named(revision, name.strip()) for name in names)


def _is_named(revision: Revision, name: str) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    if _COMMIT.fullmatch(name):
        return (revision.commit or "").startswith(name.lower())
    if name and revision.version:
        with suppress(InvalidSpecifier):
            specifier = SpecifierSet(name if name[0] in "<>=!~" else f"=={name}")
            return specifier.contains(revision.version, prereleases=True)
    return name == revision.tag


def _cutoff(upstream: Upstream) -> datetime | None:
    days = min(upstream.dependency.cooldown_days, 36_500)
    return datetime.now(UTC) - timedelta(days) if days else None


def _committed_at(upstream: Upstream, commit: str) -> int:
    upstream.need_commits(commit)
    return int(upstream.mirror.run("rev-list", "-1", "--timestamp", commit).split()[0])


def _from_index(upstream: Upstream, floor: Version | None, track: str) -> Iterator[Revision]:
    weekly, ceiling = track == "weekly", ""
    package = upstream.package + ("-weekly" if weekly else "")
    while found := newest_on_index(package, ceiling, prereleases=weekly, before=_cutoff(upstream)):
        if floor and Version(found) <= floor:
            return
        yield upstream.complete(Revision("weekly" if weekly else "release", found))
        ceiling = f"<{Version(found).public}"


def _from_tags(
    upstream: Upstream, floor: Version | None, cutoff: datetime | None
) -> Iterator[Revision]:
    if upstream.failure:
        raise upstream.failure
    for version, release in reversed(upstream.releases.items()):
        if version.is_prerelease or (floor and version <= floor):
            continue
        if not cutoff or _committed_at(upstream, release.commit or "") <= cutoff.timestamp():
            yield release


def _is_ahead(upstream: Upstream, offer: Revision, current: Revision) -> bool:
    """Whether a release is ahead of a commit that is no release."""
    commit = current.commit or ""
    if offer.commit and upstream.is_ancestor(commit, offer.commit):
        return offer.commit != commit
    declared = parse_version(upstream.version_at(commit) or "")
    # A later patch release comes from the same branch, which this commit is not on.
    return bool(declared and Version(offer.version or "").release[:2] > declared.release[:2])


def _newest_commit(
    upstream: Upstream,
    current: Revision,
    branch: str | None,
    skip: Sequence[str],
    needs_wheel: bool,
) -> Revision | None:
    if needs_wheel:
        raise UserError(
            f"{upstream.dependency.name} is pinned by version, which cannot follow the branch "
            f'{branch}. Set track = "releases" or "weekly", or list only commit pins in `files`.'
        )
    if upstream.failure:
        raise upstream.failure
    tip = upstream.refs.branches.get(branch) if branch else upstream.refs.head
    if tip is None:
        raise UserError(
            f"Upstream has no {f'branch {branch!r}' if branch else 'default branch'}. Set `track` "
            'to one of its branches, "releases" or "weekly".'
        )
    if tip == current.commit:
        return None
    offers = _commits_ahead(upstream, current.commit, tip)
    refused = [index for index, offer in enumerate(offers) if _named_in(offer, skip)]
    offers = offers[refused[-1] + 1 :] if refused else offers
    offers = [offer for offer in offers if not _named_in(offer, upstream.dependency.ignore)]
    batch = offers[: upstream.dependency.max_commits or None]
    return upstream.complete(batch[-1]) if batch else None


def _commits_ahead(upstream: Upstream, current: str | None, tip: str) -> list[Revision]:
    """The branch's commits after `current` that have cooled down, oldest first."""
    if current and upstream.has_commits(current, tip):
        span, earliest = [tip, f"^{current}"], 0
        if not upstream.is_ancestor(current, tip):  # a release branch, or rewritten history
            earliest = _committed_at(upstream, current)
    else:
        upstream.need_commits(tip)
        if upstream.dependency.max_commits or upstream.dependency.cooldown_days:
            raise UserError(
                "Upstream does not have the pinned commit, so the bot cannot tell which commits "
                "follow it. Choose one with --to."
            )
        span, earliest = ["-1", tip], 0
    cutoff = _cutoff(upstream)
    latest = cutoff.timestamp() if cutoff else float("inf")
    rows = upstream.mirror.run("rev-list", "--first-parent", "--reverse", "--timestamp", *span)
    return [
        Revision("commit", commit=sha)
        for time, sha in map(str.split, rows.splitlines())
        if earliest <= int(time) <= latest
    ]

"""Reads a commit's pins and ranges, and chooses the track and the old side of a bump."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bot.bump.pinned import Pinned
from bot.config import Dependency
from bot.git.checkout import Checkout, Tree
from bot.pins import Track, Usage, find_usage, select_pins
from bot.pins.selection import record_path
from bot.pins.usage import track_of
from bot.upstream import Upstream, upstream_url
from bot.upstream.target import newest_revision
from bot.upstream.versions import names_weekly
from pipelines.revision import Revision


@dataclass(frozen=True)
class Project:
    """A commit's pins and ranges, before a track or an old side is chosen."""

    checkout: Checkout
    usage: Usage
    upstream: Upstream

    @classmethod
    def read(
        cls, checkout: Checkout, commit: str, dependency: Dependency, url: str | None = None
    ) -> Project:
        usage = _find_usage(checkout.tree(commit), dependency)
        url = upstream_url(dependency, url, [pin.upstream for pin in usage.pins])
        return cls(checkout, usage, Upstream(dependency, url))

    def at(self, commit: str) -> Project:
        """Another commit. What is known of upstream is not asked again."""
        return replace(
            self, usage=_find_usage(self.checkout.tree(commit), self.upstream.dependency)
        )

    def tracks(self, *, old: str | None = None, to: str | None = None) -> list[Pinned]:
        """Its releases and its weeklies, or only the track that is named or configured."""
        named, configured = to or old, self.upstream.dependency.track
        if named or configured:
            weekly = names_weekly(named) if named else configured == "weekly"
            return [self.pinned(old=old, to=to, weekly=weekly)]
        return [self.pinned(weekly=track == "weekly") for track in self.usage.tracks]

    def pinned(
        self, *, old: str | None = None, to: str | None = None, weekly: bool = False
    ) -> Pinned:
        """One track, at `old` if given. With no pin, the old side is one that comes before `to`."""
        track = self._track(weekly)
        # First, since one fetch of the target's history then brings the pin's commit too.
        target = self.upstream.resolve(to) if to else None
        state, why = (self.upstream.resolve(old), "as given with --from") if old else (None, "")
        if state is None and not self.is_anchored(weekly):
            from bot.bump.old_side import last_known_good

            target = target or self._newest_release()
            state, why = last_known_good(self.checkout, self.usage, self.upstream, target)
        selection = select_pins(self.usage, self.upstream, track=track, old=state)
        return Pinned(self.checkout, self.upstream, selection, why)

    def is_anchored(self, weekly: bool = False) -> bool:
        """Whether a pin says which version works now."""
        return any(track_of(pin) == self._track(weekly) for pin in self.usage.anchors)

    def _track(self, weekly: bool) -> Track:
        """A project with pins of one kind only has one track, whatever it moves to."""
        tracks = self.usage.tracks
        return tracks[-1] if weekly else tracks[0]

    def _newest_release(self) -> Revision | None:
        return newest_revision(self.upstream, Revision("release", "0.0"), needs_wheel=True)


def _find_usage(tree: Tree, dependency: Dependency) -> Usage:
    """The bot's record counts as a pin even where `files` does not list it."""
    if dependency.files and record_path(dependency) in tree.entries:
        dependency = replace(dependency, files=[*dependency.files, record_path(dependency)])
    return find_usage(tree, dependency)

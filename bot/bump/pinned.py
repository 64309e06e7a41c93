"""A commit of the user's repository, with what it pins and where that comes from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bot.config import Dependency
from bot.git.checkout import Checkout, Edits, Tree
from bot.pins import Selection, find_usage, move_pins, refresh, select_pins
from bot.pins.forms import submodule
from bot.upstream import Upstream, upstream_url
from pipelines.errors import UserError
from pipelines.revision import Revision

if TYPE_CHECKING:
    from pipelines.jobs.runner import Subject


@dataclass(frozen=True)
class Pinned:
    checkout: Checkout
    tree: Tree
    upstream: Upstream
    selection: Selection

    @classmethod
    def read(
        cls, checkout: Checkout, commit: str, dependency: Dependency, url: str | None = None
    ) -> Pinned:
        tree = checkout.tree(commit)
        usage = find_usage(tree, dependency)
        pins = usage.pins
        upstream = Upstream(dependency, upstream_url(dependency, url, [p.upstream for p in pins]))
        selection = select_pins(usage, upstream)
        branch = next(filter(None, (pin.branch for pin in selection.moving)), None)
        if branch and not dependency.track and branch in upstream.refs.branches:
            upstream.dependency = replace(dependency, track=branch)
        return cls(checkout, tree, upstream, selection)

    def at(self, commit: str) -> Pinned:
        """The pins of another commit. What is known of upstream is not asked again."""
        tree, dependency = self.checkout.tree(commit), self.dependency
        selection = select_pins(find_usage(tree, dependency), self.upstream)
        return replace(self, tree=tree, selection=selection)

    @property
    def dependency(self) -> Dependency:
        return self.selection.dependency

    @property
    def current(self) -> Revision:
        return self.selection.current

    @property
    def by_version(self) -> bool:
        """Whether some pin can only hold a published version."""
        return any(pin.kind != "commit" and not pin.upstream for pin in self.selection.moving)

    def newest(self, skip: Sequence[str] = ()) -> Revision | None:
        needs_commit = any(pin.kind == "commit" or pin.upstream for pin in self.selection.moving)
        found = self.upstream.newest(
            self.current, needs_wheel=self.by_version, needs_commit=needs_commit, skip=skip
        )
        return found and self._as_pinned(found)

    def past(self, target: Revision, refused: Sequence[str]) -> Revision:
        """The next target after all the refused ones. If there is none, the last of those."""
        if not refused:
            return target
        if beyond := self.newest(refused):
            return beyond
        last = next((name for name in refused if not self.newest([name])), target.name)
        return target if last == target.name else self._as_pinned(self.upstream.resolve(last))

    def resolve(self, ref: str) -> Revision:
        return self._as_pinned(self.upstream.resolve(ref))

    def _as_pinned(self, revision: Revision) -> Revision:
        """A tag's commit, named for pins that hold versions, is that release."""
        if self.current.kind != "commit" and revision.kind == "commit" and revision.version:
            return replace(revision, kind="release")
        return revision

    def is_at(self, revision: Revision) -> bool:
        current = self.upstream.complete(self.current)
        if current.kind == "commit" or revision.kind == "commit":
            return current.commit == revision.commit
        return current.version == revision.version

    def commit_moved_to(self, target: Revision) -> str:
        """A scratch commit, on no branch, with the pins alone moved."""
        edits = move_pins(self.selection, target)
        return self.commit_edits(edits, target, f"Try {target.name}\n")

    def commit_edits(self, edits: Edits, target: Revision, message: str) -> str:
        """Commit the edits that move to `target`, with what lock tools and generators add."""
        checkout, parent = self.checkout, self.tree.commit
        commit = checkout.commit(parent, edits, message)
        export = self.upstream.export
        if more := refresh(checkout, commit, list(edits), self.dependency, target, export=export):
            commit = checkout.commit(parent, {**edits, **more}, message)
        if not checkout.changed_paths(parent, commit):
            raise UserError(f"Moving the pins to {target.short_name} changes no file.")
        return commit

    def subject(self, revision: Revision | None = None, commit: str | None = None) -> Subject:
        """What jobs run on: by default this commit, with what it pins."""
        from pipelines.jobs.runner import Subject

        submodules = [pin.path for pin in self.selection.moving if pin.form == submodule.NAME]
        revision = revision or self.current
        revision = self.upstream.installable(revision)
        if submodules or not self.by_version:
            revision = self.upstream.complete(revision)
        if not self.by_version and revision.commit and revision.kind == "release":
            # The project builds from this source, whatever an index has under the same name.
            revision = replace(revision, kind="commit")
        return Subject(
            self.checkout.root,
            commit or self.tree.commit,
            self.dependency.name,
            self.dependency.package,
            revision,
            self.upstream,
            submodules,
        )

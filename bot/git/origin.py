"""Origin's branches and tags, as they are now rather than as the checkout last saw them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bot.git.checkout import Checkout
from pipelines.errors import UserError
from pipelines.git import GitError
from pipelines.progress import working

_HEADS = "refs/heads/"


class Moved(UserError):
    """A push was refused because someone else changed the ref after it was read."""


class WorkflowsRefused(UserError):
    """A push was refused because it changes a workflow file, which this token may not."""


@dataclass(frozen=True)
class Origin:
    checkout: Checkout
    #: The default branch.
    main: str
    #: The other branches that were asked for, whether or not they exist.
    branches: tuple[str, ...]
    #: Object ids by full ref name.
    refs: Mapping[str, str]

    @classmethod
    def read(
        cls, checkout: Checkout, *branches: str, main: str | None = None, history: bool = False
    ) -> Origin:
        """Read the default branch and these others, and fetch their commits.

        `history` also reads the tags' names, and deepens a shallow clone.
        """
        if not checkout.origin_url:
            raise UserError("This repository has no remote named origin. Add the one on GitHub.")
        # A bare repository's HEAD may name a branch that was never pushed, and then ours stands in.
        fallback = main or checkout.branch or "HEAD"
        patterns = [_HEADS + name for name in (fallback, *branches)]
        refs, default = _list(checkout, "HEAD", *patterns, *(["refs/tags/*"] if history else []))
        if default and not main:
            refs[_HEADS + default] = refs["HEAD"]
        origin = cls(checkout, main or default or fallback, branches, refs)
        if not origin.branch(origin.main):
            raise UserError(f"origin has no default branch ({origin.main}) yet. Push it first.")
        origin._fetch(history)
        return origin

    def again(self) -> Origin:
        """The same branches, read anew."""
        return self.read(self.checkout, *self.branches, main=self.main)

    @property
    def tip(self) -> str:
        """The newest commit of the default branch."""
        return self.refs[_HEADS + self.main]

    def branch(self, name: str) -> str | None:
        return self.refs.get(_HEADS + name)

    @property
    def tags(self) -> dict[str, str]:
        return commits_by_tag(self.refs)

    def push(self, target: str, ref: str) -> None:
        """Set `ref`, only if nobody has moved it since it was read."""
        expected = self.refs.get(ref)
        try:
            self.checkout.push(target, ref, expected=expected)
        except GitError as error:
            now = _list(self.checkout, ref)[0].get(ref)
            if now == target:  # only the answer was lost, or a racing run did the same
                return
            kind: type[UserError] = UserError
            advice = "Check that the token may push there, then run the same command again."
            if now != expected:
                kind = Moved
                advice = "Someone else changed it meanwhile: run the same command again."
            elif re.search("workflow.*(permission|scope)", error.stderr):
                kind = WorkflowsRefused
                advice = "GITHUB_TOKEN may not do that: use an App token that can write workflows."
            raise kind(f"Could not push {ref}. {advice}\n{error.stderr}") from error

    def _fetch(self, history: bool) -> None:
        checkout, wanted = self.checkout, [self.tip, *filter(None, map(self.branch, self.branches))]
        if history and checkout.is_shallow:
            with working("Fetching the history that this shallow clone lacks"):
                options = ("-q", "--unshallow", "--no-tags", "--no-recurse-submodules")
                checkout.remote("fetch", *options, "origin", *wanted)
        else:
            checkout.fetch(*wanted)


def _list(checkout: Checkout, *patterns: str) -> tuple[dict[str, str], str | None]:
    """Origin's refs that match, and the branch that its HEAD names."""
    refs, default = {}, None
    for row in checkout.remote("ls-remote", "--symref", "origin", *patterns).splitlines():
        value, name = row.split("\t")
        if not value.startswith("ref: "):
            refs[name] = value
        elif name == "HEAD":
            default = value.removeprefix(f"ref: {_HEADS}")
    return refs, default


def commits_by_tag(refs: Mapping[str, str]) -> dict[str, str]:
    """Read refs as git lists them, where "NAME^{}" is the commit of an annotated tag."""
    return {
        ref.removeprefix("refs/tags/"): refs.get(ref + "^{}", target)
        for ref, target in refs.items()
        if ref.startswith("refs/tags/") and not ref.endswith("^{}")
    }

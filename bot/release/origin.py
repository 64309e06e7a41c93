"""Origin's branches and tags, as they are now rather than as the checkout last saw them."""

from __future__ import annotations

from bot.git.checkout import Checkout
from pipelines.errors import UserError
from pipelines.git import GitError
from pipelines.progress import working


class Origin:
    def __init__(self, checkout: Checkout, main: str, *others: str) -> None:
        """Reads these branches with their history, and the names of all tags."""
        if not checkout.origin_url:
            raise UserError("This repository has no remote named origin. Add the one on GitHub.")
        self._checkout, self.main = checkout, main
        branches = (f"refs/heads/{name}" for name in (main, *others))
        self._refs = checkout.remote_refs(*branches, "refs/tags/*")
        if not (tip := self.branch(main)):
            raise UserError(f"origin has no branch {main}, the repository's default on GitHub.")
        self.tip = tip
        wanted = list(filter(None, [tip, *map(self.branch, others)]))
        if is_shallow(checkout):
            with working("Fetching the history that this shallow clone lacks"):
                options = ("-q", "--unshallow", "--no-tags", "--no-recurse-submodules")
                checkout.remote("fetch", *options, "origin", *wanted)
        elif not all(map(checkout.git.commit_of, wanted)):
            checkout.fetch(*wanted)

    def branch(self, name: str) -> str | None:
        return self._refs.get(f"refs/heads/{name}")

    @property
    def tags(self) -> dict[str, str]:
        return commits_by_tag(self._refs)

    def push(self, target: str, ref: str) -> None:
        """Set `ref`, only if nobody has moved it since it was read."""
        expected = self._refs.get(ref)
        try:
            self._checkout.push(target, ref, expected=expected)
        except GitError as error:
            now = self._checkout.remote_refs(ref).get(ref)
            if now == target:  # only the answer was lost, or a racing run did the same
                return
            if now != expected:
                advice = "Someone else changed it meanwhile: run the same command again."
            elif "workflows" in error.stderr and "permission" in error.stderr:
                advice = "GITHUB_TOKEN may not do that: use an App token that can write workflows."
            else:
                advice = "Check that the token may push there, then run the same command again."
            raise UserError(f"Could not push {ref}. {advice}\n{error.stderr}") from error


def is_shallow(checkout: Checkout) -> bool:
    return checkout.git.run("rev-parse", "--is-shallow-repository") == "true"


def commits_by_tag(refs: dict[str, str]) -> dict[str, str]:
    """From refs as git lists them, where "NAME^{}" is the commit of an annotated tag."""
    return {
        ref.removeprefix("refs/tags/"): refs.get(ref + "^{}", target)
        for ref, target in refs.items()
        if ref.startswith("refs/tags/") and not ref.endswith("^{}")
    }

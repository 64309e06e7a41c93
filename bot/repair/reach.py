"""Finds the edits of a repair that no test reaches, by leaving them out."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from bot.repair.draft import Draft, Files, Site

_ROUNDS = 4


def untested_sites(
    draft: Draft, errors: Collection[str], errors_with: Callable[[Files], Collection[str]]
) -> tuple[list[Site], bool]:
    """The sites that no traceback leads to, and whether it is proven that no test needs them.

    `errors` are those of the tests that the repair mends. One error hides the next, so only the
    sites seen so far are edited, and the tests are run again.
    """
    seen: set[Site] = set()
    for _ in range(_ROUNDS):
        more = _named_in(errors, set(draft.sites) - seen)
        seen |= more
        if not more or not draft.only or seen.issuperset(draft.sites):
            break
        errors = errors_with(draft.only(seen))
    return [site for site in draft.sites if site not in seen], not errors


def _named_in(errors: Iterable[str], sites: set[Site]) -> set[Site]:
    frames = {
        (PurePosixPath(path).parts[-2:], int(line))
        for error in set(errors)
        for path, line in re.findall(r"""([^\s"']+\.py)(?:", line |:)(\d+)""", error)
    }

    def is_named(site: Site) -> bool:
        ours = PurePosixPath(site.path).parts[-2:]
        lines = (line for parts, line in frames if _end_alike(parts, ours))
        return any(site.first <= line <= site.last for line in lines)

    return set(filter(is_named, sites))


def _end_alike(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))

"""Chooses a bump's two ends: the pins to start from, and the target to move them to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bot.bump.pinned import Pinned
from pipelines.errors import UserError
from pipelines.revision import Revision


class Offer(NamedTuple):
    base: Pinned
    target: Revision


def find_offers(tracks: Sequence[Pinned], to: str | None, *, retreats: bool = False) -> list[Offer]:
    """One for each track that has somewhere to go. A retreat may stay put and only add a cap."""
    if not to:
        return [Offer(base, target) for base in tracks if (target := base.newest())]
    base = tracks[0]
    target = base.resolve(to)
    if base.is_at(target) and not (retreats and base.cap_after(target)):
        return []
    if base.by_version and base.upstream.has_vanished(target):
        raise UserError(
            f"{base.upstream.requirement(target)} is not on the package index, so nobody could "
            "install that pin. Choose another target with --to."
        )
    return [Offer(base, target)]


def past_refusals(offers: Sequence[Offer], refused: Callable[[Pinned], list[str]]) -> Offer:
    """The first offer that goes past all that people turned down, or else a refused one."""
    for base, target in offers:
        names = refused(base)
        if beyond := base.newest(names) if names else target:
            return Offer(base, beyond)
    base, target = offers[0]
    last = next(name for name in refused(base) if not base.newest([name]))
    return Offer(base, target if last == target.name else base.resolve(last))

"""Decides which pins move: those at the newest pinned state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from packaging.version import InvalidVersion, Version

from bot.config import Dependency
from bot.pins.forms import constant, lock
from bot.pins.pin import Pin
from pipelines.errors import UserError
from pipelines.revision import Revision

# A lock file follows what people pinned, and a constant may mean something else. They decide
# which state is the newest only where nothing better does.
_FOLLOWERS = {lock.NAME: 1, constant.NAME: 2}


class History(Protocol):
    def resolve(self, ref: str) -> Revision: ...
    def version_at(self, commit: str) -> str | None: ...
    def is_ancestor(self, ancestor: str, descendant: str, /) -> bool: ...


@dataclass(frozen=True)
class LeftAlone:
    pin: Pin
    reason: str


@dataclass(frozen=True)
class Selection:
    dependency: Dependency
    current: Revision
    moving: tuple[Pin, ...]
    left_alone: tuple[LeftAlone, ...]


def select_pins(pins: Sequence[Pin], dependency: Dependency, upstream: History) -> Selection:
    if not pins:
        raise UserError(f"There is no pin of {dependency.package} to move.")
    states = _states(pins, upstream)
    standing = {pin: 0 if dependency.files else _FOLLOWERS.get(pin.form, 0) for pin in states}
    best = min(standing.values())
    leaders = [pin for pin in states if standing[pin] == best]
    current, *others = dict.fromkeys(states[pin] for pin in leaders)
    for state in others:
        if _identity(state) != _identity(current) and _is_newer(state, current, upstream):
            current = state
    moving = [pin for pin in pins if pin in states and _identity(states[pin]) == _identity(current)]
    current = _merged([states[pin] for pin in moving])
    chosen = set(moving)
    left = [
        LeftAlone(pin, _reason(pin, pin in states, current)) for pin in pins if pin not in chosen
    ]
    return Selection(dependency, current, tuple(moving), tuple(left))


def _states(pins: Sequence[Pin], upstream: History) -> dict[Pin, Revision]:
    """What each pin names. Pins of commits that upstream does not have are left out."""
    commits: dict[str, Revision] = {}
    failure = None
    for value in dict.fromkeys(pin.value.lower() for pin in pins if pin.kind == "commit"):
        try:
            commits[value] = upstream.resolve(value)
        except UserError as error:
            failure = error
    versions = {pin.version for pin in pins if pin.version}
    if failure and not commits:
        only, *others = {pin.value.lower() for pin in pins}
        if len(only) == 40 and not others:  # rewritten history: any commit is a way forward
            return dict.fromkeys(pins, Revision("commit", commit=only))
        # An upstream that knows nothing may be out of reach, and the commit may be the newest pin.
        if not any(upstream.resolve(version).commit for version in versions):
            raise failure
    states = {}
    for pin in pins:
        if pin.version:
            states[pin] = Revision(pin.kind, version=pin.version)
        elif pin.value.lower() in commits:
            states[pin] = commits[pin.value.lower()]
    return states


def _identity(state: Revision) -> Version | str | None:
    return Version(state.version) if state.version else state.commit


def _is_newer(state: Revision, other: Revision, upstream: History) -> bool:
    if state.version and other.version:
        return Version(state.version) > Version(other.version)
    first, second = (_commit(each, upstream) for each in (state, other))
    if first and second and first != second:
        if upstream.is_ancestor(second, first):
            return True
        if upstream.is_ancestor(first, second):
            return False
    return _rank(state, upstream) > _rank(other, upstream)


def _commit(state: Revision, upstream: History) -> str | None:
    try:
        return state.commit or upstream.resolve(state.name).commit
    except UserError:
        return None


def _rank(state: Revision, upstream: History) -> tuple[Version, bool]:
    """A commit that declares version X and does not descend from X's tag came before X."""
    try:
        declared = state.version or upstream.version_at(state.name)
        return Version(declared or "0"), state.version is not None
    except InvalidVersion:
        return Version("0"), False


def _merged(states: list[Revision]) -> Revision:
    """One state under all its names. It is a release if any pin calls it by its version."""
    fullest = max(states, key=lambda state: (bool(state.commit), len(state.version or "")))
    kind = next((state.kind for state in states if state.kind != "commit"), fullest.kind)
    return replace(fullest, kind=kind)


def _reason(pin: Pin, known: bool, current: Revision) -> str:
    if not known:
        return f"upstream has no commit {pin.value[:10]}"
    shown = pin.version or pin.value[:10]
    return f"pinned at {shown}, and only the pins at {current.short_name} move"

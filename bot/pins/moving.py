"""Turns the chosen pins and a target into new file contents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bot.config import CONFIG_PATH, Dependency
from bot.git.checkout import Submodule, Tree
from bot.pins.caps import caps_in_the_way, raised
from bot.pins.forms import lock, submodule
from bot.pins.pin import CannotMove, Change, Pin, commit_of, published_version
from bot.pins.reading import read_sources
from bot.pins.selection import Selection
from bot.pins.splice import spliced
from pipelines.errors import UserError
from pipelines.revision import Revision

PinEdits = dict[str, bytes | Submodule]


def move_pins(selection: Selection, target: Revision) -> PinEdits:
    """Edits that move every chosen pin and raise the caps in their way, or UserError."""
    changes = changes_for(selection.moving, target, selection.dependency)
    for each in caps_in_the_way(selection, target):
        changes += raised(each, target.version or "")
    return edits_for(selection.usage.tree, selection.moving, target, changes)


def changes_for(pins: Sequence[Pin], target: Revision, dependency: Dependency) -> list[Change]:
    """What the pins' slots write for the target."""
    changes = []
    # A pin that cannot move should say so before anything is downloaded for another.
    for downloads in (False, True):
        for pin in pins:
            try:
                _check(pin, target)
                slots = (slot for slot in pin.slots if slot.downloads == downloads)
                changes += [Change(slot.path, slot.span, slot.write(target)) for slot in slots]
            except CannotMove as reason:
                raise _refusal(pin, reason, target, dependency) from reason
    return changes


def _check(pin: Pin, target: Revision) -> None:
    """Submodules and lock files have no slot that could refuse."""
    if pin.form == submodule.NAME:
        commit_of(target)
    if pin.form == lock.NAME:
        published_version(target)


def edits_for(
    tree: Tree, pins: Sequence[Pin], target: Revision, changes: Iterable[Change]
) -> PinEdits:
    """A lock file is returned unchanged, which tells `refresh` to run its tool."""
    locks = tree.read(pin.path for pin in pins if pin.form == lock.NAME)
    moved = {pin.path: Submodule(commit_of(target)) for pin in pins if pin.form == submodule.NAME}
    return {**locks, **moved, **contents_after(tree, changes)}


def contents_after(tree: Tree, changes: Iterable[Change]) -> dict[str, bytes]:
    """The new contents of each file that the changes alter."""
    by_path = defaultdict(list)
    for change in changes:
        by_path[change.path].append(change)
    texts = ((each, spliced(each, by_path[each.path])) for each in read_sources(tree, by_path))
    return {source.path: source.encode(text) for source, text in texts if text != source.text}


def _refusal(pin: Pin, reason: CannotMove, target: Revision, dependency: Dependency) -> UserError:
    return UserError(
        f"The pin at {pin.place} cannot move to {target.short_name}: {reason}. Nothing moved. "
        f"Choose another target with --to, or list only the pins to move in `files` under "
        f"[dependency.{dependency.name}] in {CONFIG_PATH}."
    )

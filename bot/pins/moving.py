"""Turns the chosen pins and a target into new file contents."""

from __future__ import annotations

from collections import defaultdict

from bot.checkout import Submodule, Tree
from bot.config import CONFIG_PATH, Dependency
from bot.pins.finding import read_sources
from bot.pins.forms import lock, submodule
from bot.pins.pin import CannotMove, Pin, Span, commit_of
from bot.pins.selection import Selection
from pipelines.errors import UserError
from pipelines.revision import Revision


def move_pins(
    tree: Tree, selection: Selection, target: Revision, dependency: Dependency
) -> dict[str, bytes | Submodule]:
    """Edits that move every chosen pin, or UserError.

    A lock file is returned unchanged, which tells `refresh` to run its tool.
    """
    edits: dict[str, bytes | Submodule] = {}
    changes: dict[str, dict[Span, str]] = defaultdict(dict)
    locks = {pin.path for pin in selection.moving if pin.form == lock.NAME}
    # A pin that cannot move should say so before anything is downloaded for another.
    for pin in sorted(selection.moving, key=lambda pin: any(s.downloads for s in pin.slots)):
        try:
            if pin.form == submodule.NAME:
                edits[pin.path] = Submodule(commit_of(target))
            if pin.form == lock.NAME and target.version is None:
                raise CannotMove("it holds a published version, and that commit has none")
            for slot in pin.slots:
                new = slot.write(target)
                if changes[slot.path].setdefault(slot.span, new) != new:
                    raise CannotMove("another pin shares its value and needs it spelt differently")
        except CannotMove as reason:
            raise _refusal(pin, reason, target, dependency) from reason
    for source in read_sources(tree, sorted({*changes, *locks})):
        text = _spliced(source.path, source.text, changes[source.path])
        if text != source.text or source.path in locks:
            edits[source.path] = source.encode(text)
    return edits


def _spliced(path: str, text: str, changes: dict[Span, str]) -> str:
    parts, position = [], 0
    for (start, end), new in sorted(changes.items()):
        if start < position:
            raise UserError(f"Two pins overlap in {path}, so nothing moved. Check `patterns`.")
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


def _refusal(pin: Pin, reason: CannotMove, target: Revision, dependency: Dependency) -> UserError:
    return UserError(
        f"The pin at {pin.place} cannot move to {target.short_name}: {reason}. Nothing moved. "
        f"Choose another target with --to, or list only the pins to move in `files` under "
        f"[dependency.{dependency.name}] in {CONFIG_PATH}."
    )

"""Turns the chosen pins and a target into new file contents."""

from __future__ import annotations

from collections import defaultdict
from os.path import commonprefix

from bot.config import CONFIG_PATH, Dependency
from bot.git.checkout import Submodule, Tree
from bot.pins.finding import read_sources
from bot.pins.forms import lock, submodule
from bot.pins.pin import CannotMove, Pin, Span, commit_of, published_version
from bot.pins.selection import Selection
from bot.pins.source import Source
from pipelines.errors import UserError
from pipelines.revision import Revision


def move_pins(
    tree: Tree, selection: Selection, target: Revision, dependency: Dependency
) -> dict[str, bytes | Submodule]:
    """Edits that move every chosen pin, or UserError.

    A lock file is returned unchanged, which tells `refresh` to run its tool.
    """
    edits: dict[str, bytes | Submodule] = {}
    changes: dict[str, list[tuple[Span, str]]] = defaultdict(list)
    locks = {pin.path for pin in selection.moving if pin.form == lock.NAME}
    # A pin that cannot move should say so before anything is downloaded for another.
    for downloads in (False, True):
        for pin in selection.moving:
            try:
                if pin.form == submodule.NAME:
                    edits[pin.path] = Submodule(commit_of(target))
                if pin.form == lock.NAME:
                    published_version(target)
                for slot in pin.slots:
                    if slot.downloads == downloads:
                        changes[slot.path].append((slot.span, slot.write(target)))
            except CannotMove as reason:
                raise _refusal(pin, reason, target, dependency) from reason
    for source in read_sources(tree, sorted({*changes, *locks})):
        text = _spliced(source, changes[source.path])
        if text != source.text or source.path in locks:
            edits[source.path] = source.encode(text)
    return edits


def _spliced(source: Source, changes: list[tuple[Span, str]]) -> str:
    # Without what stays the same, pins that share `v1.17.0` and its `1.17.0` ask for one change.
    smallest = set()
    for (start, end), new in changes:
        same = len(commonprefix([source.text[start:end], new]))  # noqa: RUF071 (not paths)
        smallest.add((start + same, end, new[same:]))
    parts, position = [], -1
    for start, end, new in sorted(smallest):
        if start <= position:
            raise UserError(
                f"Two pins share the value at {source.path}:{source.line_at(start)} and need it "
                "changed in different ways, so nothing moved. Give each its own value."
            )
        parts += [source.text[max(position, 0) : start], new]
        position = end
    return "".join(parts) + source.text[max(position, 0) :]


def _refusal(pin: Pin, reason: CannotMove, target: Revision, dependency: Dependency) -> UserError:
    return UserError(
        f"The pin at {pin.place} cannot move to {target.short_name}: {reason}. Nothing moved. "
        f"Choose another target with --to, or list only the pins to move in `files` under "
        f"[dependency.{dependency.name}] in {CONFIG_PATH}."
    )

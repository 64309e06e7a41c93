"""Other places that name the old state, for a person to look at."""

from __future__ import annotations

import re

from bot.git.checkout import Tree
from bot.pins.forms import lock
from bot.pins.selection import Selection
from bot.pins.subject import Subject

MAX_MENTIONS = 20
_NEAR = 60


def other_mentions(tree: Tree, selection: Selection) -> list[str]:
    """Each path:line of the old commit, and of the old version just after the dependency's name."""
    current, subject = selection.current, Subject(selection.dependency)
    pins = [*selection.moving, *(left.pin for left in selection.left_alone)]
    words, patterns = [], []
    if current.commit:
        words.append(current.commit[:7])
        patterns.append(rf"\b{current.commit[:7]}")
    if current.version:
        words.append(current.version)
        name = "[-_.]".join(map(re.escape, subject.package.split("-")))
        # A hyphen after the name starts a namesake, as in onnx-ir, unless the version follows.
        patterns.append(
            rf"(?<![a-z0-9-]){name}(?:[-_]weekly)?(?![a-z0-9]|-[a-uw-z]|[_ ]runtime)"
            rf"(?:(?!{name}[a-z-]).){{0,{_NEAR}}}?(?<![\d.]){re.escape(current.version)}(?!\.?\d)"
        )
    mention = re.compile("|".join(patterns), re.IGNORECASE)
    options = ("-I", "-F", "-n", "-z", "--no-color", "--no-column", "--no-recurse-submodules")
    hits = tree.git.attempt("grep", *options, *(f"-e{word}" for word in words), tree.commit, "--")
    known = {pin.place for pin in pins}
    locks = {pin.path for pin in pins if pin.form == lock.NAME}
    found = []
    for row in re.finditer(r"([^\0]*)\0(\d+)\0(.*)\n?", hits or ""):
        path = row[1].removeprefix(f"{tree.commit}:")
        place = f"{path}:{row[2]}"
        if place not in known and path not in locks and mention.search(row[3]):
            found.append(place)
            if len(found) == MAX_MENTIONS:
                break
    return found

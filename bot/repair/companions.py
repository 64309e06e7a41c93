"""Moves an installed package that uses a removed name to the release that no longer does."""

from __future__ import annotations

from collections.abc import Iterator

from bot.git.checkout import Tree
from bot.pins.companions import move_package
from bot.repair.draft import Draft, Files, Situation


def propose(situation: Situation) -> Iterator[Draft]:
    for impact in situation.changes.impact:
        if impact.kind != "package":
            continue
        name, release = impact.what.split()[0], impact.replacements.get(impact.what)
        why = f"{impact.what} uses the removed {impact.detail}."
        if release and (files := moved(situation.tree, name, release)):
            yield Draft("companion", f"Move {name} to {release}", why, files, moves_a_pin=True)
        if situation.broken and any(name.replace("-", "_") in e for e in situation.broken.values()):
            step = f"Install {name} {release} or later." if release else "Ask its makers to adapt."
            yield Draft(advice=[f"{why} {step}"])


def moved(tree: Tree, package: str, version: str) -> Files:
    edits = move_package(tree, package, version)
    return {path: content for path, content in edits.items() if isinstance(content, bytes)}

"""Moves an installed package that uses a removed name to the release that no longer does."""

from __future__ import annotations

from collections.abc import Iterator

from packaging.version import Version

from bot.config import Dependency
from bot.git.checkout import Content
from bot.pins import Range, refresh
from bot.pins.companions import move_package
from bot.pins.finding import scan
from bot.pins.moving import contents_after
from bot.pins.pin import Change
from bot.repair.draft import Draft, Files, Situation
from pipelines.errors import UserError
from pipelines.revision import Revision


def propose(situation: Situation) -> Iterator[Draft]:
    for impact in situation.changes.impact:
        if impact.kind != "package":
            continue
        name, release = impact.what.split()[0], impact.replacements.get(impact.what)
        why = f"{impact.what} uses the removed {impact.detail}."
        if release and (files := moved(situation, name, release, raise_floor=True)):
            title = f"Move {name} to {release}"
            yield Draft(
                "companion",
                title,
                f"{why} The project now asks for that.",
                files,
                installs=f"{name}=={release}",
            )
        if situation.broken and any(name.replace("-", "_") in e for e in situation.broken.values()):
            step = f"Install {name} {release} or later." if release else "Ask its makers to adapt."
            yield Draft(advice=[f"{why} {step}"])


def moved(situation: Situation, package: str, version: str, *, raise_floor: bool = False) -> Files:
    """The edits that give the project this version, with its lock files. Empty if it cannot."""
    update, tree = situation.update, situation.tree
    edits: dict[str, Content] = {**move_package(tree, package, version)}
    if raise_floor and not edits:
        ranges = scan(tree, Dependency(package)).ranges
        edits |= contents_after(tree, [c for each in ranges for c in _from(each, version)])
    if edits:
        checkout, target = update.plan.base.checkout, Revision("release", version)
        commit = update.with_commit(edits, "Move a pin\n").commit
        try:
            edits |= refresh(checkout, commit, list(edits), Dependency(package), target)
        except UserError:  # the lock tool finds no way to install it
            return {}
    return {path: content for path, content in edits.items() if isinstance(content, bytes)}


def _from(allowed: Range, version: str) -> list[Change]:
    """Edits that make a range start at the version."""
    if (allowed.floor and allowed.floor >= Version(version)) or not allowed.admits(version):
        return []
    if not allowed.clauses:
        return [Change(allowed.path, allowed.span, f">={version}")]
    floors = [clause.span for clause in allowed.clauses if clause.operator in (">", ">=")]
    return [Change(allowed.path, span, f">={version}") for span in floors[:1]]

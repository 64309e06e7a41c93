"""Refuses an edit that would leave a file saying two things about one version."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import manifests, places
from bot.pins.mentions import ties
from bot.pins.pin import same_version
from bot.pins.source import Source
from bot.pins.subject import Subject
from pipelines.errors import UserError
from pipelines.revision import Revision


def refuse_contradictions(source: Source, subject: Subject, old: Revision, new: Revision) -> None:
    """`source` has been edited to move from `old` to `new`."""
    found = [*_unsatisfiable(source, subject, new), *_still_expected(source, subject, old)]
    if found:
        line = source.line_at(found[0])
        quoted = source.plain.split("\n")[line - 1].strip()[:200]
        raise UserError(
            f"Moving to {new.short_name} would leave {source.path} contradicting itself at line "
            f"{line} (`{quoted}`), so nothing moved. Make that line follow the pin, such as "
            "through a variable, or move this file by hand."
        )


def _unsatisfiable(source: Source, subject: Subject, new: Revision) -> Iterator[int]:
    """Requirements that hold together with the moved one, and exclude its version."""
    package, version = subject.package_for(new), new.version
    ours = [each for each in manifests.declared_in(source) if each.name == package]
    moved = [r for r in ours if version and r.exact and same_version(r.exact, version)]
    where = {(group, marker) for r in moved for group in ("", r.group) for marker in ("", r.marker)}
    for each in ours:
        if version and (each.group, each.marker) in where and not each.admits(version):
            yield each.span[0]


def _still_expected(source: Source, subject: Subject, old: Revision) -> Iterator[int]:
    """Commands that use the old version's folder or file, or check that it is the one installed."""
    name = re.escape(subject.package)
    expects = re.compile(rf"""(?i)(?:(?<![\w-]){name}[-_/]v?|{name}\.__version__ *== *\\?["'])$""")
    for offset in ties(source, subject, old):
        before = places.text_before(source, offset)
        is_code = source.code[offset] != " " and not places.is_message(source, offset)
        is_cache_key = re.match(r"[\s-]*(?:restore-)?keys?:", before)
        is_command = source.name.endswith((".sh", ".cmake", ".bzl")) or _runs(source, offset)
        if is_code and is_command and not is_cache_key and expects.search(before):
            yield offset


def _runs(source: Source, offset: int) -> bool:
    node = source.node_at(offset)
    is_step = node is not None and node.name in ("run", "script", "bash")
    return is_step or "dockerfile" in source.name or source.name == "cmakelists.txt"

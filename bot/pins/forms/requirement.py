"""`onnx==1.18.0` wherever pip would be given it: requirements, project files and scripts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import hashes, places
from bot.pins.pin import END, VERSION, Pin, Slot, Span, published_version
from bot.pins.source import Form, Source
from bot.pins.subject import Subject, normalised
from bot.pins.variables import REFERENCE, Text, name_in
from pipelines.revision import Revision

NAME = "requirement"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    pattern = (
        rf"{subject.package_pattern}[ \t]*(?:\[[\w, .-]*\][ \t]*)?(?:\([ \t]*)?===?[ \t]*[\"']?"
        rf"(?:v?(?P<version>{VERSION}){END}|(?P<variable>{REFERENCE}))"
    )
    for match in re.finditer(pattern, source.code):
        if not places.is_installed(source, match.start()):
            continue
        text = Text.expanded(source, match.span("version" if match["version"] else "variable"))
        slot = text.slot(published_version)
        if slot and re.fullmatch(VERSION, text.value) and not _is_shared(source, subject, match):
            slots = package_slots(source, subject, match.span("name"), slot.span)
            slots += hashes.requirement_slots(source, subject, match.end())
            yield source.pin(NAME, text.value, slot.span[0], slots)


def _is_shared(source: Source, subject: Subject, match: re.Match[str]) -> bool:
    """Whether its variable is also a namesake's version, which must not move with it."""
    if not match["variable"]:
        return False
    uses = re.findall(rf"(?<![\w-])([\w-]++)==({REFERENCE})", source.code)
    ours = name_in(match["variable"])
    return any(name_in(use) == ours and subject.namesake.search(name) for name, use in uses)


def package_slots(source: Source, subject: Subject, name: Span, version: Span) -> list[Slot]:
    """Slots for a package's name and version. Weeklies are published under another name."""
    written = source.text[slice(*name)]

    def write_name(target: Revision) -> str:
        wanted = subject.package_for(target)
        return written if normalised(written) == wanted else wanted

    return [source.slot(version, published_version), source.slot(name, write_name)]


FORM = Form(places.INSTALLERS, find)

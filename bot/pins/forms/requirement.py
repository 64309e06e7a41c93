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
    matches = list(re.finditer(pattern, source.code)) if "==" in source.code else []
    shared = _namesakes_variables(source, subject) if matches else set()
    for match in matches:
        is_shared = match["variable"] and name_in(match["variable"]) in shared
        if is_shared or not places.is_installed(source, match.start()):
            continue
        text = Text.expanded(source, match.span("version" if match["version"] else "variable"))
        slot = text.slot(published_version)
        if slot and re.fullmatch(VERSION, text.value):
            slots = package_slots(source, subject, match.span("name"), slot.span)
            slots += hashes.requirement_slots(source, subject, match.end())
            yield source.pin(NAME, text.value, slot.span[0], slots)


def _namesakes_variables(source: Source, subject: Subject) -> set[str]:
    """Variables that give a namesake's version. Moving one would move the namesake too."""
    uses = re.findall(rf"(?<![\w-])([\w-]++)==({REFERENCE})", source.code)
    return {name_in(use) for name, use in uses if subject.namesake.search(name)}


def package_slots(source: Source, subject: Subject, name: Span, version: Span) -> list[Slot]:
    """Slots for a package's name and version. Weeklies are published under another name."""
    written = source.text[slice(*name)]

    def write_name(target: Revision) -> str:
        wanted = subject.package_for(target)
        return written if normalised(written) == wanted else wanted

    return [source.slot(version, published_version), source.slot(name, write_name)]


FORM = Form(places.INSTALLERS, find)

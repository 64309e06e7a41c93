"""`onnx==1.18.0` wherever pip would be given it: requirements, project files and scripts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import hashes, places
from bot.pins.pin import END, VERSION, CannotMove, Pin, Slot, Span
from bot.pins.source import Form, Source
from bot.pins.subject import Subject, normalised
from bot.pins.variables import REFERENCE, Text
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
        text = Text.of(source, match.span("version" if match["version"] else "variable"))
        span = text.locate(0, len(text.value))
        if span and re.fullmatch(VERSION, text.value):
            slots = package_slots(source, subject, match.span("name"), span)
            slots += hashes.requirement_slots(source, subject, match.end())
            yield source.pin(NAME, text.value, span[0], slots)


def package_slots(source: Source, subject: Subject, name: Span, version: Span) -> list[Slot]:
    """Slots for a package's name and version. Weeklies are published under another name."""
    written = source.text[slice(*name)]

    def write_name(target: Revision) -> str:
        wanted = subject.package_for(target)
        return written if normalised(written) == wanted else wanted

    return [source.slot(version, _published_version), source.slot(name, write_name)]


def _published_version(target: Revision) -> str:
    if target.version is None:
        raise CannotMove("it holds a published version, and that commit has none")
    return target.version


FORM = Form(f"{places.REQUIREMENTS}|{places.PROJECT_FILES}|{places.SCRIPTS}", find)

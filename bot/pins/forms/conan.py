"""Conan's `onnx/1.18.0`, and the list of versions in the dependency's own Conan recipe."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from bot.pins.pin import END, VERSION, CannotMove, Pin, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from pipelines.revision import Revision

NAME = "conan"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if source.name == "config.yml":
        yield from _recipe_versions(source, subject)
        return
    reference = (
        rf"""(?:^[ \t]*|["']){subject.package_pattern}/(?P<version>{VERSION}){END}"""
        r"(?P<revision>(?:@[\w/.-]+)?#)?"
    )
    for match in re.finditer(reference, source.plain, re.MULTILINE):
        if source.code[match.start("name")] != " ":
            slot = source.slot(match.span("version"), _refuse if match["revision"] else release_of)
            yield source.pin(NAME, match["version"], match.start("version"), [slot])


def _recipe_versions(source: Source, subject: Subject) -> Iterator[Pin]:
    if subject.is_named(posixpath.basename(posixpath.dirname(source.path))):
        for entry in source.document.get("", "versions").children:
            if re.fullmatch(VERSION, entry.name) and entry.get("folder").text:
                slot = source.slot(entry.name_span, release_of)
                yield source.pin(NAME, entry.name, entry.name_span[0], [slot])


def _refuse(_: Revision) -> str:
    raise CannotMove("it names one revision of the recipe, and the new version's has another name")


FORM = Form(r"conanfile\.(?:txt|py)|config\.yml", find)

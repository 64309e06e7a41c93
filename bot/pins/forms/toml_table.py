"""`onnx = "1.18.0"` and `onnx = { git = ..., rev = ... }`, for Poetry, uv, Pipenv and pixi."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import manifests
from bot.pins.documents import Node
from bot.pins.forms.requirement import package_slots
from bot.pins.pin import VERSION, Pin, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject, normalised
from bot.pins.variables import Text, git_pin

NAME = "toml table"
_KEY_WITHIN = 4000
_EXACT = re.compile(rf" *(?:===? *)?({VERSION}) *")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    uv_sources = source.document.get("tool", "uv", "sources").children
    for entry in [*manifests.table_entries(source), *uv_sources]:
        if normalised(entry.name) in subject.packages:
            for variant in manifests.variants(entry):
                yield from _version_pin(source, subject, entry.name, variant)
                yield from _git_pin(source, variant)


def _version_pin(source: Source, subject: Subject, name: str, variant: Node) -> Iterator[Pin]:
    version = manifests.version_of(variant)
    exact = _EXACT.fullmatch(source.plain, *manifests.highest_alternative(source, version))
    # tomllib says nothing of where keys are: this one is the last before its value.
    key = re.compile(rf"""(?<![\w/-])({re.escape(name)})["']? *[=.\]]""")
    near = (max(exact.start() - _KEY_WITHIN, 0), exact.start()) if exact else (0, 0)
    if exact and (keys := list(key.finditer(source.code, *near))):
        slots = package_slots(source, subject, keys[-1].span(1), exact.span(1))
        if "|" in version.text:  # the other alternatives are releases, so the name must stay
            slots = [source.slot(exact.span(1), release_of)]
        yield source.pin(NAME, exact[1], exact.start(1), slots)


def _git_pin(source: Source, variant: Node) -> Iterator[Pin]:
    url = variant.get("git").text
    for ref in (variant.get(key) for key in ("rev", "ref", "tag")):
        if url and ref.text:
            text = Text.at(source, ref.span)
            yield from git_pin(source, NAME, url, text, ref.span[0], tags_only=ref.name == "tag")


FORM = Form(manifests.TOML_FILES, find)

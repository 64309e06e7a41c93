"""A vcpkg port's REF and SHA512, and the version in a port's manifest or in `overrides`."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from bot.pins.archives import archive_pin
from bot.pins.forms import cmake
from bot.pins.pin import VERSION, Pin, Span, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text

NAME = "vcpkg"
_MANIFEST = "vcpkg.json"
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(rf'"([\w>=-]+)"\s*+:\s*+(?:"([^"\\\n]*+)"|(\d+))|{_STRING}|([{{}}])|\\.')


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if source.name.endswith(".json"):
        yield from _manifest_pins(source, subject)
    else:
        yield from _port_pins(source, subject)


def _objects(source: Source) -> Iterator[dict[str, Span]]:
    """Where each JSON object has its strings and numbers. The outermost comes last."""
    stack: list[dict[str, Span]] = []
    for token in _TOKEN.finditer(source.plain):
        if token[4] == "{":
            stack.append({})
        elif token[4] and stack:
            yield stack.pop()
        elif token[1] and stack:
            stack[-1][token[1]] = token.span(token.lastindex or 0)


def _version_span(fields: dict[str, Span]) -> Span | None:
    return fields.get("version") or fields.get("version-semver") or fields.get("version-string")


def _manifest_pins(source: Source, subject: Subject) -> Iterator[Pin]:
    for fields in _objects(source):
        name, span = source.plain[slice(*fields.get("name", (0, 0)))], _version_span(fields)
        written = source.plain[slice(*span)] if span else ""
        match = re.fullmatch(rf"({VERSION})(?:#\d+)?", written)
        if span and match and subject.is_named(name):
            slots = [source.slot(span, release_of)]
            # vcpkg counts the revisions of a port from zero for each version.
            if revision := fields.get("port-version"):
                slots.append(source.slot(revision, lambda _: "0"))
            yield source.pin(NAME, match[1], span[0], slots)


def _port_pins(source: Source, subject: Subject) -> Iterator[Pin]:
    folder = posixpath.dirname(source.path)
    path = posixpath.join(folder, _MANIFEST)
    manifest = Source(source.tree, path, source.tree.read([path]).get(path, b""))
    span = _version_span([{}, *_objects(manifest)][-1])
    for call in cmake.calls(source, {"VERSION": Text.at(manifest, span)} if span else {}):
        if call.name == "vcpkg_from_github" and (refs := call.first("REF")):
            host = call.word("GITHUB_HOST", "https://github.com")
            url = Text.fixed(f"{host}/{call.word('REPO')}/archive/") + refs[0]
            yield from archive_pin(
                source,
                NAME,
                subject,
                call.offsets["REF"],
                label=posixpath.basename(folder),
                urls=[url + Text.fixed(".tar.gz")],
                digests=call.first("SHA512"),
            )
        else:
            yield from cmake.pins_of(call, source, subject)


FORM = Form(r"vcpkg\.json|portfile\.cmake", find)

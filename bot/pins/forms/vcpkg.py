"""A vcpkg port's REF and SHA512, and the version in a manifest, `overrides` or a baseline."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from bot.pins.archives import archive_pin
from bot.pins.documents import Node
from bot.pins.forms import cmake
from bot.pins.pin import VERSION, Pin, Span, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text

NAME = "vcpkg"
_MANIFEST = "vcpkg.json"
_VERSION_KEYS = ("version", "version-semver", "version-string", "baseline")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if source.name.endswith(".json"):
        yield from _manifest_pins(source, subject)
    else:
        yield from _port_pins(source, subject)


def _version_span(entry: Node) -> Span | None:
    """Where an entry has its version, without any padding."""
    for node in (entry.get(key) for key in _VERSION_KEYS):
        if match := re.fullmatch(rf" *({VERSION}(?:#\d+)?) *", node.text):
            return node.span[0] + match.start(1), node.span[0] + match.end(1)
    return None


def _manifest_pins(source: Source, subject: Subject) -> Iterator[Pin]:
    for entry in source.document.walk():
        # A manifest gives the name as a value, and a registry's baseline as the key.
        name = entry.get("name").text.strip() or entry.name
        if subject.is_named(name) and (span := _version_span(entry)):
            slots = [source.slot(span, release_of)]
            # vcpkg counts the revisions of a port from zero for each version.
            if (revision := entry.get("port-version")).text:
                slots.append(source.slot(revision.span, lambda _: "0"))
            yield source.pin(NAME, source.plain[slice(*span)].partition("#")[0], span[0], slots)


def _port_pins(source: Source, subject: Subject) -> Iterator[Pin]:
    folder = posixpath.dirname(source.path)
    path = posixpath.join(folder, _MANIFEST)
    manifest = Source(source.tree, path, source.tree.read([path]).get(path, b""))
    span = _version_span(manifest.document.get(""))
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


FORM = Form(r"(?:vcpkg|baseline)\.json|portfile\.cmake", find)

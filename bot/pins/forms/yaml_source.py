"""A YAML mapping that says where source comes from: in a recipe, or in a checkout step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from bot.pins.archives import archive_pin
from bot.pins.documents import Node
from bot.pins.pin import Pin, Slot, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text, git_pin

NAME = "yaml source"
_REMOTE_KEYS = ("git_url", "git", "repository")

_Mapping = dict[str, Node]


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    # Most YAML files are not worth parsing.
    if not any(f"{key}:" in source.code.replace('"', "") for key in ("url", *_REMOTE_KEYS)):
        return
    for table in source.document.walk():
        for mapping in _variants(table):
            for pin in _source_pins(source, subject, mapping):
                more = [*_recipe_slots(source, subject, pin), *_key_slots(source, table, pin)]
                yield replace(pin, slots=(*pin.slots, *more))


def _variants(table: Node) -> list[_Mapping]:
    """A table's entries. In a recipe, a repeated key starts the variant for another platform."""
    found: list[_Mapping] = [{}]
    for entry in table.children if table.kind == "table" else ():
        if entry.name in found[-1]:
            found.append({})
        found[-1][entry.name] = entry
    return found


def _source_pins(source: Source, subject: Subject, mapping: _Mapping) -> Iterator[Pin]:
    if urls := _texts(source, mapping, "url"):
        yield from archive_pin(
            source,
            NAME,
            subject,
            mapping["url"].name_span[0],
            label="",
            urls=urls,
            digests=_texts(source, mapping, "sha256", "sha1", "md5"),
            names=_texts(source, mapping, "fn", "file_name"),
        )
    remotes = [text.value for text in _texts(source, mapping, *_REMOTE_KEYS)]
    for url in filter(subject.is_repository, remotes):
        is_shorthand = url.count("/") == 1 and ":" not in url and not url.startswith(("/", "."))
        whole = f"https://github.com/{url}" if is_shorthand else url
        for key in ("git_rev", "git_tag", "rev", "tag", "ref"):
            for ref in _texts(source, mapping, key):
                offset = mapping[key].span[0]
                yield from git_pin(source, NAME, whole, ref, offset, tags_only=key == "tag")


def _recipe_slots(source: Source, subject: Subject, pin: Pin) -> Iterator[Slot]:
    """A recipe for the dependency itself has its source's version, and counts builds from 0."""
    recipe = source.document.get("")
    package = _variants(recipe.get("package"))[0] or _variants(recipe.get("recipe"))[0]
    if not any(subject.is_named(text.value) for text in _texts(source, package, "name")):
        return
    for text in _texts(source, package, "version"):
        if text.value == pin.version and (slot := text.slot(release_of)):
            yield slot
    for text in _texts(source, _variants(recipe.get("build"))[0], "number"):
        if text.value.isdigit() and (slot := text.slot(lambda _: "0")):
            yield slot


def _key_slots(source: Source, table: Node, pin: Pin) -> Iterator[Slot]:
    """Conan files a source under its version, and the source's patches under the same key."""
    if any(node.name == pin.version for node in table.lineage()):
        for node in source.document.walk():
            if node.name == pin.version:
                yield source.slot(node.name_span, release_of)


def _texts(source: Source, mapping: _Mapping, *keys: str) -> list[Text]:
    nodes = (node for key in keys if key in mapping for node in mapping[key].values)
    return [Text.expanded(source, node.span) for node in nodes]


FORM = Form(r".*\.ya?ml", find)

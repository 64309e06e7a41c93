"""A YAML mapping that says where source comes from: a conda recipe's, or a checkout step's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.pins.archives import archive_pin
from bot.pins.pin import Pin, release_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import WORD, Text, git_pin

NAME = "yaml source"
_ENTRY = re.compile(
    rf"""^(?P<indent> *+)(?P<item>- ++)?(?:(?P<key>[\w-]++):(?: ++|$))?["']?(?P<value>{WORD})?""",
    re.MULTILINE,
)

_Mapping = dict[str, list[re.Match[str]]]


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if not re.search(r"\b(?:url|git_url|git|repository):", source.code):
        return
    mappings = _mappings(source)
    package = next((m for m in mappings if "name" in m and "version" in m), {})
    label = "".join(text.value for text in _texts(source, package, "name"))
    for mapping in mappings:
        for pin in _source_pins(source, subject, mapping):
            # A recipe for the dependency itself gives its package the version of its source.
            versions = _texts(source, package, "version") if subject.is_named(label) else []
            slots = [text.slot(release_of) for text in versions if text.value == pin.version]
            yield replace(pin, slots=(*pin.slots, *filter(None, slots)))


def _source_pins(source: Source, subject: Subject, mapping: _Mapping) -> Iterator[Pin]:
    if urls := _texts(source, mapping, "url"):
        yield from archive_pin(
            source,
            NAME,
            subject,
            mapping["url"][0].start(),
            label="",
            urls=urls,
            digests=_texts(source, mapping, "sha256", "sha1", "md5"),
            names=_texts(source, mapping, "fn", "file_name"),
        )
    remotes = [text.value for text in _texts(source, mapping, "git_url", "git", "repository")]
    for url in filter(subject.is_repository, remotes):
        whole = f"https://github.com/{url}" if re.fullmatch(r"[\w-]+/[\w.-]+", url) else url
        for key in ("git_rev", "git_tag", "rev", "tag", "ref"):
            for ref in _texts(source, mapping, key):
                offset = mapping[key][0].start()
                yield from git_pin(source, NAME, whole, ref, offset, tags_only=key == "tag")


def _texts(source: Source, mapping: _Mapping, *keys: str) -> list[Text]:
    entries = (entry for key in keys for entry in mapping.get(key, []))
    return [Text.expanded(source, entry.span("value")) for entry in entries if entry["value"]]


def _mappings(source: Source) -> list[_Mapping]:
    """The entries of each block mapping. Recipes are Jinja templates, which YAML parsers refuse."""
    found: list[_Mapping] = []
    stack: list[tuple[int, _Mapping]] = []
    last: list[re.Match[str]] = []
    for entry in _ENTRY.finditer(source.code):
        if not entry["key"]:
            last += [entry] if entry["item"] else []
            continue
        column = entry.start("key") - entry.start()
        while stack and (stack[-1][0] > column or (stack[-1][0] == column and entry["item"])):
            stack.pop()
        # A repeated key starts the variant for another platform.
        if stack and stack[-1][0] == column and entry["key"] in stack[-1][1]:
            stack.pop()
        if not stack or stack[-1][0] < column:
            found.append({})
            stack.append((column, found[-1]))
        last = stack[-1][1][entry["key"]] = [entry]
    return found


FORM = Form(r".*\.ya?ml", find)

"""A constant such as ONNX_VERSION, which half the world uses for onnxruntime's version."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import places
from bot.pins.pin import Pin, is_ref, plain_writer
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import definitions

NAME = "constant"
_VALUE_WORDS = {
    "commit",
    "hash",
    "ref",
    "release",
    "rev",
    "revision",
    "sha",
    "tag",
    "ver",
    "version",
}
_NAME_WORDS = _VALUE_WORDS | {"current", "default", "git", "id", "package", "pin", "pinned", "pip"}


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for name, spans in definitions(source).items():
        if subject.is_named(name) or not subject.is_named_with(name, _NAME_WORDS):
            continue
        pinned = [span for span in spans if _holds_a_pin(source, span)]
        if pinned and not _may_mean_a_namesake(source, subject, name):
            for span in pinned:
                value = source.code[slice(*span)]
                yield source.pin(NAME, value, span[0], [source.slot(span, plain_writer(value))])


def _holds_a_pin(source: Source, span: tuple[int, int]) -> bool:
    # An indented Python line is a local variable or an argument.
    local = source.name.endswith(".py") and places.text_before(source, span[0]).startswith("  ")
    return is_ref(source.code[slice(*span)]) and not local


def _may_mean_a_namesake(source: Source, subject: Subject, name: str) -> bool:
    offsets = [match.start() for match in re.finditer(rf"\b{name}\b", source.code)]
    uses = [source.code[slice(*span)] for span in {source.statement_at(at) for at in offsets}]
    if len(offsets) <= len(definitions(source)[name]):  # it is for other files to use
        search = ("grep", "-hwIF", "--no-color", f"-e{name}", source.tree.commit, "--")
        uses += (source.tree.git.attempt(*search) or "").splitlines()
    if any(subject.namesake.search(use.replace(name, "")) for use in uses):
        return True
    # As in `git clone .../onnxruntime` on one line and `git checkout $ONNX_VERSION` on the next.
    return any(subject.namesake.search(url) for url in re.findall(r"://\S+", source.code))


FORM = Form(places.SCRIPTS, find)

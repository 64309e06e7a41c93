"""A file that holds one commit or one version, such as ci/pins/onnx.txt."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins.pin import Pin, is_ref, plain_writer
from bot.pins.source import Form, Source
from bot.pins.subject import Subject

_COMMIT_WORDS = {"commit", "git", "hash", "id", "pin", "pinned", "ref", "rev", "revision", "sha"}
_NAME_WORDS = _COMMIT_WORDS | {"lock", "release", "tag", "txt", "upstream", "version"}


def is_named_for(path: str, subject: Subject) -> bool:
    *folders, name = path.split("/")
    if subject.is_named_with(name, _NAME_WORDS):
        return True
    # In a folder of that name, VERSION belongs to a vendored copy, but COMMIT is a pin.
    return subject.is_named_with("/".join([*folders[-1:], name]), _COMMIT_WORDS | {"txt"})


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if not (source.configured or is_named_for(source.path, subject)):
        return
    match = re.fullmatch(r"\s*+(\S++)\s*", source.code)
    if match and is_ref(ref := match[1]):
        slot = source.slot(match.span(1), plain_writer(ref))
        yield source.pin("file", ref, match.start(1), [slot])


FORM = Form("", find)

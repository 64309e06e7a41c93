"""A constant such as ONNX_VERSION, which half the world uses for onnxruntime's version."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from bot.pins import places
from bot.pins.pin import Pin, is_ref, plain_writer
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import REFERENCE, definitions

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
NAME_WORDS = _VALUE_WORDS | {"current", "default", "git", "id", "package", "pin", "pinned", "pip"}


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for name, spans in definitions(source).items():
        if subject.is_named(name) or not subject.is_named_with(name, NAME_WORDS):
            continue
        pinned = [span for span in spans if _holds_a_pin(source, span)]
        if (
            pinned
            and not _is_floor(source, name)
            and not _may_mean_a_namesake(source, subject, name)
        ):
            for span in pinned:
                value = source.code[slice(*span)]
                yield source.pin(NAME, value, span[0], [source.slot(span, plain_writer(value))])


def _holds_a_pin(source: Source, span: tuple[int, int]) -> bool:
    # An indented Python line is a local variable or an argument.
    local = source.name.endswith(".py") and places.text_before(source, span[0]).startswith("  ")
    return is_ref(source.code[slice(*span)]) and not local


def _is_floor(source: Source, name: str) -> bool:
    """As in `onnx>=${ONNX_VERSION}`, which a bump must not raise."""
    return bool(re.search(rf"""\w\]? ?>=[ "'+${{(]*(?:env\.)?{name}\b""", source.code))


def _may_mean_a_namesake(source: Source, subject: Subject, name: str) -> bool:
    offsets = [match.start() for match in re.finditer(rf"\b{name}\b", source.code)]
    uses = [source.code[slice(*span)] for span in {source.statement_at(at) for at in offsets}]
    if len(offsets) <= len(definitions(source)[name]):  # it is for other files to use
        uses += uses_in_tree(source, name)
    if is_used_for_namesake(subject, name, uses):
        return True
    # As in `git clone .../onnxruntime` on one line and `git checkout $ONNX_VERSION` on the next.
    return any(subject.namesake.search(url) for url in re.findall(r"://\S+", source.code))


def uses_in_tree(source: Source, name: str) -> list[str]:
    search = ("grep", "-hwIF", "--no-color", f"-e{name}", source.tree.commit, "--")
    return (source.tree.git.attempt(*search) or "").splitlines()


def is_used_for_namesake(subject: Subject, name: str, lines: Iterable[str]) -> bool:
    """Whether one of these lines, which all use the variable, gives it to another project."""
    for line in lines:
        if places.shows_text(line):
            continue
        bare = re.sub(REFERENCE, lambda use: "\0" if name in use[0] else "$", line)
        bare = re.sub(r"\$\{\{.*?\}\}", lambda use: "\0" if name in use[0] else "$", bare)
        # In `onnx==$A onnxruntime==$B`, only the word that holds the variable says whose it is.
        holders = [word for word in bare.split() if "==" in word and "\0" in word]
        if subject.namesake.search(" ".join(holders) or bare.replace(name, "")):
            return True
    return False


FORM = Form(places.SCRIPTS, find)

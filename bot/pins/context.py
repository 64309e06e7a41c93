"""What the text around a pin says about it, and the ranges that a file has beside its pins."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.pins import manifests, places, rows, tox
from bot.pins.forms import conda, lock
from bot.pins.pin import VERSION, Pin, Slot
from bot.pins.ranges import CLAUSES, Range
from bot.pins.source import Source
from bot.pins.subject import Subject
from pipelines.revision import Revision

_MARKER = re.compile(
    r"""[\w.]*+ *\)? *; *((?:[ ()]|and|or|[a-z_]+ *[<>=!~]+ *\\?["'][^"']*["'])+)"""
)
_CHANNEL = re.compile(r"[\w/-]+::\Z")
_MANIFEST = re.compile(r"setup\.(?:py|cfg)|.*requirements.*\.(?:txt|in)")
#: After a name in a script: a cap or a series, however it is quoted, or a floor that goes on.
_MAY_CAP = (
    r"""["']? ?\\?(?:(?:<|~\\?=)[\\= "']*(?:\d+\.\d|\$)|==?[\d.]+(?:\*|\|\d)"""
    r"""|[>!][\\= ]*\d[\d.]*+["']?[,|$][^\s"']{0,80}["']?[<$\w{])"""
)
_COMMENT = re.compile(
    rf"""[^#\n]{{0,200}}# *(?:tag:? *|[A-Za-z]+ )?(v?)({VERSION}) *$""", re.MULTILINE
)


def with_context(source: Source, subject: Subject, pins: list[Pin]) -> list[Pin]:
    """The pins of one file, each with its marker, its row, and whether it is meant to stay old."""
    if not pins or lock.is_lock(source):
        return pins
    declared = {each.span[1]: each for each in manifests.declared_in(source)}
    found = []
    for pin in pins:
        if pin.path == source.path:
            pin = _with_purpose(source, pin, declared.get(pin.offset + len(pin.value)))
            pin = replace(pin, slots=(*pin.slots, *_comment_slots(source, pin)))
            pin = rows.in_yaml_row(source, subject, pin) if source.name.endswith("ml") else pin
            pin = tox.in_factor(source, pin) if source.name.endswith((".ini", ".cfg")) else pin
        found.append(pin)
    return found


def _with_purpose(source: Source, pin: Pin, declared: Range | None) -> Pin:
    written = _MARKER.match(source.code, pin.offset)
    marker = declared.marker if declared else written[1].replace("\\", "") if written else ""
    node = source.node_at(pin.offset)
    names = [source.path, declared.group if declared else "", *(node.path if node else ())]
    names += re.findall(r"^\s*([\w,-]+) *[:=] ", places.text_before(source, pin.offset))
    if source.name.endswith(".ini"):
        names += re.findall(r"(?m)^\[.*\]", source.code[: pin.offset])[-1:]
    return replace(pin, marker=marker, keeps_old=places.names_oldest(" ".join(names)))


def _comment_slots(source: Source, pin: Pin) -> Iterator[Slot]:
    """A comment that says which release a commit is, as in `GIT_TAG b8baa84  # v1.17.0`."""
    for slot in pin.slots if pin.kind == "commit" else ():
        holds_commit = slot.path == source.path and source.plain[slice(*slot.span)] == pin.value
        if holds_commit and (comment := _COMMENT.match(source.plain, slot.span[1])):
            prefix = comment[1]

            def write(target: Revision, prefix: str = prefix) -> str:
                is_release = target.version and target.kind != "weekly"
                return f"{prefix}{target.version}" if is_release else "unreleased"

            yield source.slot((comment.start(1), comment.end(2)), write)


def ranges_in(source: Source, subject: Subject) -> list[Range]:
    """The file's bare names and ranges of the dependency. Scripts count only for their ranges."""
    if lock.is_lock(source):
        return []
    if re.fullmatch(manifests.FILES, source.name):
        found = manifests.declared_in(source)
    else:
        found = list(_installed_ranges(source, subject))
    if re.fullmatch(conda.FORM.files, source.name):
        found += conda.series(source, subject)
    return [each for each in found if each.name in subject.packages and not each.exact]


def _installed_ranges(source: Source, subject: Subject) -> Iterator[Range]:
    # What follows must not carry the range on, as in `onnx>=1.16$CAP` or `onnx<1.16|>1.17`.
    rest = rf"""(?:\[[\w, ]*\])? ?{CLAUSES}(?!["']?(?:\$|%\w|,["'\\]*[<$]|\|[\d<>=]))"""
    for match in _in_scripts(source, subject.package_pattern + rest):
        if (found := Range.at(source, match.span())) and not found.exact:
            node, marker = source.node_at(match.start()), _MARKER.match(source.code, match.end())
            is_bare = places.is_bare_argument(source, _with_channel(source, match.start()))
            yield replace(
                found,
                marker=marker[1] if marker else "",
                group=" ".join(node.path) if node else "",
                keeps_form=is_bare and found.clauses[0].operator in ("==", "~="),
            )


def _in_scripts(source: Source, pattern: str) -> Iterator[re.Match[str]]:
    """The matches that are installed, but for rows that test the versions that they name."""
    if not re.fullmatch(places.INSTALLERS, source.name):
        return
    for match in re.finditer(pattern, source.code):
        node, before = source.node_at(match.start()), places.text_before(source, match.start())
        is_row = (source.name.endswith(".ini") and ":" in before) or (
            node and "matrix" in node.path
        )
        if not is_row and places.is_installed(source, _with_channel(source, match.start())):
            yield match


def _with_channel(source: Source, offset: int) -> int:
    """Where a requirement starts, counting a `conda-forge::` before its name."""
    channel = _CHANNEL.search(source.code, max(offset - 80, 0), offset)
    return channel.start() if channel else offset


def unread_range(source: Source, subject: Subject, ranges: list[Range]) -> int | None:
    """The line of a range that is computed or broken up, and so could hide a cap."""
    name = rf"{subject.package_pattern}(?:\[[\w, ]*\])?"
    if _MANIFEST.fullmatch(source.name):
        starts = re.finditer(rf"""{name}(?: ?(?:[<>]|[~!]=)|["'] *\+|\{{|%s)""", source.code)
    elif lock.is_lock(source) or re.fullmatch(manifests.FILES, source.name):
        return None
    else:
        starts = _in_scripts(source, name + _MAY_CAP)
    for match in starts:
        is_read = any(match.start() < each.span[0] < match.end() for each in ranges)
        if not is_read and not places.is_message(source, match.start()):
            return source.line_at(match.start())
    return None

"""Reads the tox factor around a pin, as in `onnx117: onnx==1.17.0`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.pins.pin import Piece, Pin, Row, Span, release_of
from bot.pins.rows import cells_in
from bot.pins.source import Source
from pipelines.revision import Revision

_CONDITION = re.compile(r"[ \t]*(?:deps *= *)?([\w.!{},-]+): ")
_ENVIRONMENT = re.compile(r"(?:[\w.!-]|\{[^{}\n]*\})++")


def in_factor(source: Source, pin: Pin) -> Pin:
    """The pin with its row, if it is installed under a factor that is named for its version."""
    condition = _CONDITION.match(source.code, source.statement_at(pin.offset)[0])
    parts = pin.value.split(".")
    for factor in re.findall(r"[\w.]+", condition[1]) if condition else ():
        for length, joint in ((n, joint) for n in (3, 2) for joint in ("", ".", "_")):
            stem = factor.removesuffix(joint.join(parts[:length]))
            if stem != factor and not stem[-1:].isdigit() and stem != "py":
                return _with_row(source, pin, stem, factor, length, joint)
    return pin


def _with_row(source: Source, pin: Pin, stem: str, factor: str, length: int, joint: str) -> Pin:
    def write(target: Revision) -> str:
        return joint.join(release_of(target).split(".")[:length])

    uses = list(_uses(source, stem, factor.removeprefix(stem)))
    lines = [piece.span for _, piece, _ in uses if "\n" in piece.separator]
    pythons = {f"3.{minor}" for *_, name in uses for minor in re.findall(r"\bpy3(\d+)", name)}
    search = ("grep", "-lwF", f"-e{factor}", source.tree.commit, "--", f":!{source.path}")
    row = Row(
        f"{source.path}:{stem}",
        tuple(sorted(pythons)),
        tuple(cell for span in lines for cell in cells_in(source, "", span)),
        tuple(piece for _, piece, _ in uses),
        label=factor,
        is_called=bool(source.tree.git.attempt(*search)) or f"testenv:{factor}" in source.code,
    )
    renames = [source.slot(digits, write) for digits, _, _ in uses]
    return replace(pin, row=row, slots=(*pin.slots, *renames))


def _uses(source: Source, stem: str, digits: str) -> Iterator[tuple[Span, Piece, str]]:
    """For each use of the factor: its digits, what to copy for a new one, and the whole name."""
    stem, digits = re.escape(stem), re.escape(digits)
    use = re.compile(
        rf"(?<![\w.])(?:{stem}\{{(?:[^{{}}]*, *)?(?P<listed>{digits})|{stem}(?P<own>{digits}))"
        r"(?![\w.])"
    )
    for name in _ENVIRONMENT.finditer(source.code):
        for match in use.finditer(source.code, *name.span()):
            span = match.span("listed" if match["listed"] else "own")
            yield span, _piece(source, name, span if match["listed"] else match.span()), name[0]


def _piece(source: Source, name: re.Match[str], factor: Span) -> Piece:
    before = source.code[name.start() : factor[0]]
    if source.code.startswith(": ", name.end()) and "," not in name[0]:
        # A conditional line is copied whole, under the same indent.
        lead = source.code[source.statement_at(name.start())[0] : name.start()]
        end = name.start() + len(
            source.code[name.start() : source.end_of_line(name.end())].rstrip()
        )
        return Piece((name.start(), end), source.line_end + (" " * 4 if lead.strip() else lead))
    if before.count("{") > before.count("}"):
        return Piece(factor, ",")
    return Piece(name.span(), "," if source.code.startswith((":", ","), name.end()) else ", ")

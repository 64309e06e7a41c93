"""A version in `@nox.parametrize`, with the rest of its set of parameters."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from bot.pins.forms import constant
from bot.pins.pin import VERSION, Piece, Pin, Row, Span, bare_writer
from bot.pins.python_source import PythonSource
from bot.pins.rows import cells_in, is_python_key, separator_before
from bot.pins.source import Form, Source
from bot.pins.subject import Subject

NAME = "nox parameter"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    if "parametrize" not in source.code:
        return
    python = PythonSource(source)
    for node in ast.walk(python.module):
        match node:
            case ast.Call(ast.Attribute(_, "parametrize"), [names, values, *_]):
                listed = " ".join(str(getattr(name, "value", "")) for name in python.items(names))
                for item in python.items(values):
                    row = _parameters(python, re.findall(r"\w+", listed), item)
                    yield from _pins(source, subject, row, python.span(item), str(node.lineno))


def _parameters(python: PythonSource, names: list[str], item: ast.expr) -> dict[str, Span]:
    """Where one set has each of its values. It may be wrapped in `nox.param`."""
    values = item.args if isinstance(item, ast.Call) else python.items(item)
    spans = (python.string_span(value) for value in values)
    return {name: span for name, span in zip(names, spans, strict=False) if span}


def _pins(
    source: Source, subject: Subject, values: dict[str, Span], whole: Span, series: str
) -> Iterator[Pin]:
    for name, span in values.items():
        prefix = "" if subject.is_named_with(name, constant.NAME_WORDS) else "(?!)"
        pattern = rf"(?:{prefix}|{subject.package_pattern}==)(?P<version>{VERSION})"
        match = re.compile(pattern).fullmatch(source.plain, *span)
        uses = [line for line in source.code.split("\n") if f"{{{name}}}" in line]
        if not match or constant.is_used_for_namesake(subject, name, uses):
            continue
        row = Row(
            f"{source.path}:{series}",
            tuple(source.plain[slice(*at)] for key, at in values.items() if is_python_key(key)),
            tuple(cell for key, at in values.items() for cell in cells_in(source, key, at)),
            (Piece(whole, separator_before(source, whole[0], ",")),),
        )
        slot = source.slot(match.span("version"), bare_writer(match["version"]))
        yield replace(source.pin(NAME, match["version"], slot.span[0], [slot]), row=row)


FORM = Form(r"noxfile\.py", find)

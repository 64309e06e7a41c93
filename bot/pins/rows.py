"""Reads the row of a CI matrix around a pin: its Pythons, its other packages and its extent."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

from packaging.version import Version

from bot.pins.documents import Node
from bot.pins.pin import VERSION, Cell, Change, Piece, Pin, Row, Slot, Span, release_of
from bot.pins.ranges import ANY_LATER, CLAUSES, Range
from bot.pins.source import Source
from bot.pins.subject import Subject, normalised, words

#: What matrices call the packages that limit ONNX, or that ONNX limits.
_PACKAGES = {
    **{name: name for name in ("numpy", "protobuf", "scipy", "tensorflow", "torch", "ml-dtypes")},
    **dict.fromkeys(("onnxruntime", "onnx-runtime", "onnxrt", "ort"), "onnxruntime"),
    "np": "numpy",
    "pytorch": "torch",
    "tf": "tensorflow",
}
_REQUIREMENT = re.compile(rf"(?<![\w./$-])([A-Za-z][\w.-]*+)(?:\[[\w,-]*\])?({CLAUSES})")
_PYTHON = re.compile(r"3\.\d+")


def _subject_of(key: str) -> str:
    return "-".join(word for word in words(key) if word not in ("ver", "version", "versions"))


def is_python_key(key: str) -> bool:
    return _subject_of(key) in ("python", "py", "pyver")


def cells_in(source: Source, key: str, span: Span) -> Iterator[Cell]:
    """The packages that a value names: whole requirements, or a version under a telling key."""
    text = source.code[slice(*span)]
    if (package := _PACKAGES.get(_subject_of(key))) and re.fullmatch(f"{VERSION}|{CLAUSES}", text):
        yield Cell(package, span)
        return
    for match in _REQUIREMENT.finditer(source.code, *span):
        yield Cell(normalised(match[1]), match.span(2))


def separator_before(source: Source, offset: int, comma: str = "") -> str:
    """What goes between a list's item and the next: a new line if it starts one."""
    lead = source.text[source.plain.rfind("\n", 0, offset) + 1 : offset]
    if lead.strip() not in ("", "-"):
        return f"{comma} "
    return comma + source.line_end + lead


def in_yaml_row(source: Source, subject: Subject, pin: Pin) -> Pin:
    """The pin with its row, if it is in a matrix or among an action's inputs."""
    node = source.node_at(pin.offset)
    holders = (each for each in node.lineage() if each.name in ("matrix", "with")) if node else ()
    holder = next(iter(holders), None)
    if node is None or holder is None:
        return pin
    if holder.name == "with":
        return replace(pin, row=_inputs_row(source, holder))
    tables = (each for each in node.lineage() if each.kind == "table")
    table = next(tables, holder)
    whole = node if table is holder else table
    row = Row(f"{source.path}:{holder.span[0]}", pieces=_pieces(source, node, whole, holder))
    if whole is node:
        row = _list_row(source, row, node, holder)
    elif "exclude" not in table.path:
        cells = [cell for each in table.children for cell in _cells(source, each)]
        row = replace(row, pythons=_pythons(table) or _job_pythons(holder), cells=tuple(cells))
    open_from = _open_from(source, subject, node.path[-1], holder)
    is_passed = pin.kind == "release" and open_from and open_from >= Version(pin.version or "0")
    is_older = pin.keeps_old or bool(is_passed)
    names = _name_slots(source, subject, pin, table) if whole is table else ()
    return replace(pin, row=row, slots=(*pin.slots, *names), keeps_old=is_older)


def _cells(source: Source, entry: Node) -> list[Cell]:
    return [cell for node in entry.values for cell in cells_in(source, entry.name, node.span)]


def _shared_cells(source: Source, entry: Node) -> list[Cell]:
    """The last value of one of the matrix's lists. Other rows use it too, so it never moves."""
    return [cell._replace(is_shared=True) for cell in _cells(source, entry)[-1:]]


def _pythons(table: Node) -> tuple[str, ...]:
    entries = (entry for entry in table.children if is_python_key(entry.name))
    matches = (_PYTHON.match(node.text) for entry in entries for node in entry.values)
    return tuple(match[0] for match in matches if match)


def job_of(node: Node) -> Node:
    return next((each for each in node.lineage() if each.get("steps").children), node)


def _job_pythons(node: Node) -> tuple[str, ...]:
    job = job_of(node)
    tables = [job.get("strategy", "matrix"), *(s.get("with") for s in job.get("steps").children)]
    return next(filter(None, map(_pythons, tables)), ())


def all_pythons(node: Node) -> tuple[str, ...]:
    """Every Python that the job around this node runs on, in any row."""
    included = job_of(node).get("strategy", "matrix", "include").children
    return (*_job_pythons(node), *(python for row in included for python in _pythons(row)))


def _inputs_row(source: Source, inputs: Node) -> Row:
    cells = [cell for entry in inputs.children for cell in _cells(source, entry)]
    matrix = job_of(inputs).get("strategy", "matrix")
    for name in re.findall(r"matrix\.([\w-]+)", source.plain[slice(*inputs.span)]):
        cells += _shared_cells(source, matrix.get(name))
    return Row(pythons=_pythons(inputs) or _job_pythons(inputs), cells=tuple(cells))


def _list_row(source: Source, row: Row, item: Node, matrix: Node) -> Row:
    """One value of a list, which the matrix crosses with its other lists."""
    key = item.path[-1]
    others = [entry for entry in matrix.children if entry.name != key]
    cells = [cell for entry in others for cell in _shared_cells(source, entry)]
    versioned = [matrix.get(key), *(entry for entry in others if _cells(source, entry))]
    if all(len(entry.values) == 1 for entry in versioned):  # there are no older rows
        cells = [cell._replace(is_shared=False) for cell in cells]
    excluded = [each for each in matrix.get("exclude").children if each.get(key).text == item.text]
    gone = {python for each in excluded if len(each.children) == 2 for python in _pythons(each)}
    pythons = tuple(python for python in _job_pythons(matrix) if python not in gone)
    row = replace(row, pythons=pythons, cells=tuple(cells))
    python_key = next((entry.name for entry in others if is_python_key(entry.name)), None)
    if not python_key or matrix.inline or matrix.get("exclude").inline:
        return row
    return replace(row, exclude=partial(_exclusion, source, matrix, python_key, item))


def _exclusion(
    source: Source, matrix: Node, python_key: str, item: Node, pythons: list[str], version: str
) -> Change:
    value = re.sub(VERSION, version, item.text, count=1)
    rows = [f"{{{python_key}: '{python}', {item.path[-1]}: '{value}'}}" for python in pythons]
    if listed := matrix.get("exclude").children:
        start = listed[0].outer[0]
        separator = separator_before(source, start)
        return Change(source.path, (start, start), "".join(row + separator for row in rows))
    indent = separator_before(source, matrix.span[0])
    lines = ["exclude:", *(f"  - {row}" for row in rows)]
    end = source.end_of_line(matrix.span[1])
    return Change(source.path, (end, end), "".join(indent + line for line in lines))


def _pieces(source: Source, value: Node, item: Node, matrix: Node) -> tuple[Piece, ...]:
    listing, is_listed = item.parent, bool(matrix.get(value.path[-1]).values)
    if listing is None or listing.kind != "list":
        return ()
    if listing.name == "include" and not is_listed and _extends(item, matrix):
        return ()
    separator = separator_before(source, item.outer[0], "," if listing.inline else "")
    return (Piece(item.outer, separator),)


def _extends(row: Node, matrix: Node) -> bool:
    """Whether it only adds values to other rows. A copy would overwrite them, and add no job."""
    lists = {entry.name: [node.text for node in entry.values] for entry in matrix.children}
    shared = [entry for entry in row.children if lists.get(entry.name)]
    return any(lists.values()) and all(entry.text in lists[entry.name] for entry in shared)


@lru_cache(maxsize=8)
def _open_from(source: Source, subject: Subject, key: str, matrix: Node) -> Version | None:
    """The highest floor of the rows that follow the latest release, as `onnx>=1.18` does."""
    floors = []
    for node in (each for each in matrix.walk() if each.text and each.path[-1] == key):
        if node.text.lower() in ("latest", subject.package):
            return Version(ANY_LATER)
        is_clauses = re.fullmatch(CLAUSES, node.text)
        found = Range(source, "", node.span) if is_clauses else Range.at(source, node.span)
        if found and found.floor and found.admits(ANY_LATER):
            floors.append(found.floor)
    return max(floors, default=None)


def _name_slots(source: Source, subject: Subject, pin: Pin, row: Node) -> Iterator[Slot]:
    """A row that is named for its version, as in `name: onnx-1.17.0`, is renamed with it."""
    spelt = rf"(?i:{re.escape(subject.package)})[-_ ]?({re.escape(pin.value)})(?!\.?\d)"
    for match in re.compile(spelt).finditer(source.code, *row.span):
        yield source.slot(match.span(1), release_of)

"""A version that CI is given by name: in a matrix's list or row, or as an action's input."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins.documents import Node
from bot.pins.forms import constant
from bot.pins.pin import VERSION, Pin, bare_writer
from bot.pins.rows import job_of
from bot.pins.source import Form, Source
from bot.pins.subject import Subject

NAME = "matrix"
_VALUE = re.compile(rf" *(?:== *|v)?({VERSION}) *")
_KEY_WORDS = constant.NAME_WORDS | {"versions"}
_HOLDERS = ("matrix", "with", "parameters", "inputs")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    # Most YAML files are not worth parsing.
    keys = re.findall(r"""(?<![\w.-])([\w.-]++)["']? *+:""", source.code)
    installing = rf"{subject.package_pattern}(?:\[[\w,-]*\])?==\$\{{\{{ *matrix\.(?P<key>[\w-]+) "
    installs = list(re.finditer(installing, source.code))
    if not installs and not any(subject.is_named_with(key, _KEY_WORDS) for key in set(keys)):
        return
    namesakes: dict[str, bool] = {}
    for entry in source.document.walk():
        if not (subject.is_named_with(entry.name, _KEY_WORDS) or _is_installed(entry, installs)):
            continue
        values = (_VALUE.fullmatch(source.plain, *node.span) for node in _values(entry))
        for value in filter(None, values) if set(_HOLDERS) & set(entry.path) else ():
            if entry.name not in namesakes:
                namesakes[entry.name] = _means_a_namesake(source, subject, entry)
            if not namesakes[entry.name] and not _is_for_namesakes_action(subject, entry):
                slot = source.slot(value.span(1), bare_writer(value[1]))
                yield source.pin(NAME, value[1], value.start(1), [slot])


def _is_installed(entry: Node, installs: list[re.Match[str]]) -> bool:
    """A key of any name is ours if its own job has `onnx==${{ matrix.KEY }}`."""
    offsets = [match.start() for match in installs if match["key"] == entry.name]
    if not offsets or "matrix" not in entry.path:
        return False
    start, end = job_of(entry).span
    return any(start <= offset < end for offset in offsets)


def _values(entry: Node) -> list[Node]:
    """An input that is being declared has its value as its default."""
    return entry.values or entry.get("default").values


def _is_for_namesakes_action(subject: Subject, entry: Node) -> bool:
    actions = (node.get("uses").text.partition("@")[0] for node in entry.lineage())
    return any(subject.namesake.search(name) for name in actions if not name.startswith("."))


def _means_a_namesake(source: Source, subject: Subject, entry: Node) -> bool:
    """Many projects call onnxruntime's version `onnx-version`, so its uses have to tell."""
    is_local = "matrix" in entry.path
    use = f"{'matrix' if is_local else 'inputs'}.{entry.name}"
    lines = source.code.split("\n") if is_local else constant.uses_in_tree(source, use)
    lines = [line for line in lines if re.search(rf"{re.escape(use)}(?![\w-])", line)]
    if constant.is_used_for_namesake(subject, use, lines):
        return True
    # The value is often handed on, as in `ONNX_VERSION: ${{ matrix.onnx }}`.
    handed = (re.match(r"\s*([A-Z_]+): *\S?\$\{\{", line) for line in lines)
    for name in {match[1] for match in handed if match}:
        uses = [line for line in constant.uses_in_tree(source, name) if "==" in line or "/" in line]
        if constant.is_used_for_namesake(subject, name, uses):
            return True
    return False


FORM = Form(r".*\.ya?ml", find)

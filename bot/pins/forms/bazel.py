"""Bazel's http_archive and git_repository, and any rule or dict() with the same attributes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from bot.pins.archives import archive_pin
from bot.pins.pin import Pin
from bot.pins.python_source import PythonSource
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text, definition, git_pin

NAME = "bazel"


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    reader = _Reader(source)
    for call in reader.calls():
        nodes = {keyword.arg: keyword.value for keyword in call.keywords}
        label = "".join(text.value for text in reader.texts(nodes, "name", "module_name"))
        if where := nodes.get("urls") or nodes.get("url"):
            yield from archive_pin(
                source,
                NAME,
                subject,
                reader.offset(where),
                label=label,
                urls=reader.texts(nodes, "urls", "url"),
                digests=[text for text in reader.texts(nodes, "sha256", "integrity") if text.value],
                names=reader.texts(nodes, "strip_prefix"),
            )
        for remote in reader.texts(nodes, "remote"):
            for key in ("commit", "tag") if subject.is_meant(label, remote.value) else ():
                for ref in reader.texts(nodes, key):
                    offset = reader.offset(nodes[key])
                    yield from git_pin(source, NAME, remote.value, ref, offset, tags_only=True)


class _Reader:
    """Starlark is close enough to Python for Python's parser."""

    def __init__(self, source: Source) -> None:
        self._source, self._python = source, PythonSource(source)

    def calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self._python.module) if isinstance(node, ast.Call)]

    def offset(self, node: ast.expr) -> int:
        return self._python.span(node)[0]

    def texts(self, nodes: dict[str | None, ast.expr], *keys: str) -> list[Text]:
        return [self._text(item) for key in keys if key in nodes for item in _items(nodes[key])]

    def _text(self, node: ast.expr) -> Text:
        match node:
            case ast.Constant() if span := self._python.string_span(node):
                return Text.at(self._source, span)
            case ast.Name(name):
                if span := definition(self._source, name, self.offset(node)):
                    return Text.at(self._source, span)
            case ast.BinOp(left, ast.Add(), right):
                return self._text(left) + self._text(right)
            case ast.BinOp(left, ast.Mod(), right):
                return self._filled(left, r"%s()", _items(right), {})
            case ast.Call(ast.Attribute(template, "format"), arguments, keywords):
                named = {keyword.arg: keyword.value for keyword in keywords}
                return self._filled(template, r"\{(\w*)\}", arguments, named)
        return Text.fixed("?")

    def _filled(
        self, node: ast.expr, hole: str, listed: list[ast.expr], named: dict[str | None, ast.expr]
    ) -> Text:
        template, text, position = self._text(node), Text(), 0
        values = named | {str(index): value for index, value in enumerate(listed)}
        for index, match in enumerate(re.finditer(hole, template.value)):
            if value := values.get(match[1] or str(index)):
                text += template.part(position, match.start()) + self._text(value)
                position = match.end()
        return text + template.part(position, len(template.value))


def _items(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return items
        case ast.Call(ast.Name(), [only]):  # a helper that adds mirrors to one URL
            return _items(only)
    return [node]


FORM = Form(r".*\.(?:bzl|bzlmod)|(?:workspace|.*module)\.bazel|workspace", find)

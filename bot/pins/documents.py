"""YAML, JSON and TOML files as trees whose nodes know where they are written."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from bot.pins.pin import Span

_DEEPEST = 100
_TEMPLATE_STATEMENT = re.compile(r"\{%.{0,500}?%\}|\{#.{0,500}?#\}")
_TEMPLATE_VALUE = re.compile(r"\{\{.{0,500}?\}\}")
_TOML_STRING = re.compile(
    r'#.*|(?P<quote>"""|")(?:\\[\s\S]?|(?!(?P=quote))[^\\])*+(?:(?P=quote)"{0,2}|\Z)'
    r"|(?P<literal>'''|')(?:(?!(?P=literal))[\s\S])*+(?:(?P=literal)'{0,2}|\Z)"
)
_MARK = re.compile("\ue000(\\d+):(\\d+)\ue000")


class Unreadable(Exception):
    """The file is not valid in its format. The message completes "the file ..."."""


@dataclass(eq=False)
class Node:
    """A table, a list or a scalar. A scalar's span and text are without its quotes."""

    kind: Literal["table", "list", "scalar"]
    span: Span = (0, 0)
    text: str = ""
    #: Its key, if its parent is a table.
    name: str = ""
    name_span: Span = (0, 0)
    #: With its quotes or brackets.
    outer: Span = (0, 0)
    #: Written in brackets, rather than by indenting.
    inline: bool = False
    parent: Node | None = field(default=None, repr=False)
    children: list[Node] = field(default_factory=list, repr=False)

    def add(self, child: Node) -> None:
        child.parent = self
        self.children.append(child)

    def get(self, *names: str) -> Node:
        """The node under these keys, or an empty one."""
        node = self
        for name in names:
            node = next((child for child in node.children if child.name == name), Node("scalar"))
        return node

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    def lineage(self) -> Iterator[Node]:
        """This node, then its parent, and so on to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    @property
    def path(self) -> tuple[str, ...]:
        """The keys that lead to it."""
        return tuple(reversed([node.name for node in self.lineage() if node.name]))

    @cached_property
    def values(self) -> list[Node]:
        """The scalar itself, or a list's scalars."""
        nodes = self.children if self.kind == "list" else [self]
        return [node for node in nodes if node.kind == "scalar" and node.text]


def read_yaml(text: str, *, has_bom: bool = False) -> Node:
    """A list of the file's documents. JSON is read as YAML, and so is a Jinja template."""
    import yaml

    builder = _YamlBuilder(text)
    try:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        for event in yaml.parse(_without_templates(text[has_bom:]), loader):
            start, end = (getattr(mark, "index", 0) for mark in (event.start_mark, event.end_mark))
            span = (start + has_bom, end + has_bom)
            if isinstance(event, yaml.CollectionStartEvent):
                is_table = isinstance(event, yaml.MappingStartEvent)
                builder.open(Node("table" if is_table else "list", span, outer=span))
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.close(span)
            elif isinstance(event, yaml.ScalarEvent):
                builder.scalar(span, event.style, event.anchor)
            elif isinstance(event, yaml.AliasEvent):
                builder.alias(span, event.anchor)
    except yaml.MarkedYAMLError as error:
        raise Unreadable(_yaml_problem(text, error.problem_mark, error.problem)) from error
    return builder.root


def _yaml_problem(text: str, mark: object, problem: str | None) -> str:
    line = getattr(mark, "line", 0)
    if re.match(r" *\t", text.split("\n", line + 1)[: line + 1][-1]):
        problem = "it is indented with a tab"
    return f"is not valid YAML at line {line + 1}: {problem}"


def _without_templates(text: str) -> str:
    """Text of the same length that a parser accepts, and counts in characters."""
    text = _TEMPLATE_STATEMENT.sub(lambda match: " " * len(match[0]), text)
    text = _TEMPLATE_VALUE.sub(lambda match: "x" * len(match[0]), text)
    return re.sub(r"[^\t\n -~]", "x", text)


class _YamlBuilder:
    def __init__(self, text: str) -> None:
        self.root = self._open = Node("list")
        self._text, self._depth = text, 0
        self._key: Node | None = None
        self._anchored: dict[str | None, Node] = {}

    def open(self, node: Node) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise Unreadable(f"is nested more than {_DEEPEST} deep")
        node.inline = self._text.endswith(("[", "{"), *node.span)
        self._place(node)
        self._open, self._key = node, None

    def close(self, span: Span) -> None:
        node = self._open
        # An indented collection ends at the next token, past any comments and blank lines.
        end = span[1] if node.inline or not node.children else node.children[-1].outer[1]
        node.span = node.outer = (node.span[0], end)
        self._open, self._key, self._depth = node.parent or self.root, None, self._depth - 1

    def scalar(self, outer: Span, style: str | None, anchor: str | None) -> None:
        written = self._text[slice(*outer)].rstrip()
        labels = re.match(r"(?:[&!]\S*\s*)*", written)
        start, end = outer[0] + (labels.end() if labels else 0), outer[0] + len(written)
        span = (start + 1, end - 1) if style in ("'", '"') else (start, end)
        node = Node("scalar", span, self._text[slice(*span)], outer=(outer[0], end))
        self._anchored[anchor] = node
        self._place(node)

    def alias(self, outer: Span, anchor: str | None) -> None:
        """An alias of a scalar has its anchor's span. One of a collection is left empty."""
        first = self._anchored.get(anchor, Node("scalar", outer))
        self._place(Node("scalar", first.span, first.text, outer=outer))

    def _place(self, node: Node) -> None:
        if self._open.kind == "table" and self._key is None and node.kind == "scalar":
            self._key = node
            return
        if self._key:
            node.name, node.name_span = self._key.text, self._key.span
        self._key = None
        self._open.add(node)


def read_toml(text: str) -> Node:
    """The file's tables and strings. Only strings have spans.

    tomllib gives no positions, so each string has its own written into it before parsing.
    """

    def marked(match: re.Match[str]) -> str:
        quote = match["quote"] or match["literal"]
        if not quote or not match[0].endswith(quote) or _is_key(text, match):
            return match[0]
        start, end = match.start() + len(quote), match.end() - len(quote)
        return f"{quote}\ue000{start}:{end}\ue000{quote}"

    try:
        table = tomllib.loads(_TOML_STRING.sub(marked, text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Unreadable(f"is not valid TOML: {error}") from error
    return _toml_node(text, table, "", 0)


def _is_key(text: str, string: re.Match[str]) -> bool:
    """Keys stay as they are, so that a table that is named twice is still one table."""
    return bool(re.compile(r"[ \t]*[=.]").match(text, string.end()))


def _toml_node(text: str, value: object, name: str, depth: int) -> Node:
    if depth > _DEEPEST:
        raise Unreadable(f"is nested more than {_DEEPEST} deep")
    if last_in_header := _MARK.fullmatch(name):
        name = text[int(last_in_header[1]) : int(last_in_header[2])]
    if isinstance(value, dict | list):
        node = Node("table" if isinstance(value, dict) else "list", name=name)
        entries = value.items() if isinstance(value, dict) else (("", item) for item in value)
        for key, item in entries:
            node.add(_toml_node(text, item, key, depth + 1))
        return node
    mark = _MARK.fullmatch(str(value))
    span = (int(mark[1]), int(mark[2])) if mark else (0, 0)
    return Node("scalar", span, text[slice(*span)], name)

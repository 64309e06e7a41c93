"""A file as the pin forms see it, and the shape of a form."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from bot.git.checkout import Tree
from bot.pins.documents import Node, Unreadable, read_toml, read_yaml
from bot.pins.pin import Pin, Slot, Span, Writer, is_commit
from bot.pins.subject import Subject
from pipelines.revision import Kind
from pipelines.secrets import without_credentials

# PowerShell's `pip freeze > requirements.txt` writes UTF-16, and pip reads it.
_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_KEPT = r"""\\.|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_LINE_COMMENT = r"(?<![\w$/{=&%-])#.*"
_BLOCK_COMMENTS = {
    (".py", ".bzl", ".bazel", "workspace"): r'"{3}(?s:.*?)(?:"{3}|\Z)' r"|'{3}(?s:.*?)(?:'{3}|\Z)",
    (".cmake", "cmakelists.txt"): r"#\[=*\[(?s:.*?)(?:\]=*\]|\Z)",
    (".ps1",): r"<#(?s:.*?)(?:#>|\Z)",
    (".bat", ".cmd"): r"(?im:^[ @]*(?:rem\b|::).*)",
    (".ini", ".cfg", ".gitmodules"): r"(?m:^[ \t]*;.*)",
    ("jenkinsfile",): r"(?<!\S)//.*",
}


class Source:
    def __init__(self, tree: Tree, path: str, content: bytes, *, configured: bool = False) -> None:
        self.tree, self.path, self.configured = tree, path, configured
        self.name = path.rpartition("/")[2].lower()
        if "." not in self.name and content.removeprefix(codecs.BOM_UTF8).startswith(b"#!"):
            self.name += ".py" if b"python" in content[:80].partition(b"\n")[0] else ".sh"
        self._encoding = _WIDE_ENCODINGS.get(content[:2], "utf-8")
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "replace"
        #: Why `document` is empty, if it was asked for and the file does not parse.
        self.problem: str | None = None
        self.text = content.decode(self._encoding, self._errors)

    def encode(self, text: str) -> bytes:
        return text.encode(self._encoding, self._errors)

    @cached_property
    def plain(self) -> str:
        """The text with LF line ends and no BOM, each character still at its offset."""
        text = self.text.replace("\r\n", " \n").replace("\r", "\n")
        return text.replace("\ufeff", " ").replace("\xa0", " ")

    @cached_property
    def document(self) -> Node:
        """The parsed file, if it is YAML, JSON or TOML."""
        try:
            if self.name.endswith((".toml", "pipfile")):
                return read_toml(self.plain)
            if self.name.endswith(".json"):
                return read_yaml(self.plain.replace("\t", " "))
            if self.name.endswith((".yml", ".yaml")):
                # A BOM must not count as an indent.
                return read_yaml(self.plain, has_bom=self.text.startswith("\ufeff"))
        except Unreadable as error:
            is_json = self.name.endswith(".json")
            self.problem = str(error).replace("YAML", "JSON") if is_json else str(error)
        return Node("scalar")

    @cached_property
    def _scalars(self) -> list[Node]:
        return sorted((node for node in self.document.walk() if node.text), key=lambda n: n.span)

    def node_at(self, offset: int) -> Node | None:
        """The document's scalar that has this offset in it."""
        index = bisect_right(self._scalars, offset, key=lambda node: node.span[0])
        node = self._scalars[index - 1] if index else None
        return node if node and offset < node.span[1] else None

    @cached_property
    def code(self) -> str:
        """`plain` with its comments blanked out."""
        blocks = [block for ends, block in _BLOCK_COMMENTS.items() if self.name.endswith(ends)]
        comment = "|".join([*blocks, _LINE_COMMENT])
        return re.sub(
            f"({comment})|{_KEPT}",
            lambda match: (
                "\n".join(" " * len(row) for row in match[0].split("\n")) if match[1] else match[0]
            ),
            self.plain,
        )

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.plain))]

    @cached_property
    def _statement_starts(self) -> list[int]:
        ends = re.finditer(r"[\\`^] *\n|(\n)", self.code)
        return [0, *(match.end() for match in ends if match[1]), len(self.code) + 1]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    @property
    def line_end(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def end_of_line(self, offset: int) -> int:
        """Where the line at this offset ends, before its CR or LF."""
        match = re.compile(r"[\r\n]|\Z").search(self.text, offset)
        return match.start() if match else offset

    def statement_at(self, offset: int) -> Span:
        """The line at this offset, with the lines that continuation marks join to it."""
        index = bisect_right(self._statement_starts, offset)
        return self._statement_starts[index - 1], self._statement_starts[index] - 1

    def slot(self, span: Span, write: Writer, *, downloads: bool = False) -> Slot:
        return Slot(self.path, span, write, downloads)

    def pin(
        self, form: str, value: str, offset: int, slots: Iterable[Slot], upstream: str | None = None
    ) -> Pin:
        kind: Kind = "commit" if is_commit(value) else "weekly" if ".dev" in value else "release"
        line = self.line_at(offset)
        if upstream:  # a password in it must not reach a report
            upstream = without_credentials(upstream)
        return Pin(self.path, line, form, kind, value, upstream, slots=tuple(slots), offset=offset)


@dataclass(frozen=True)
class Form:
    """One way of pinning.

    `files` is a regular expression for a whole lower-case file name. If it is empty, the form is
    offered every file that is read for any other reason.
    """

    files: str
    find: Callable[[Source, Subject], Iterable[Pin]]

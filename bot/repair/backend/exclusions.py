"""The project's own list of backend tests that it leaves out, in the forms that it can take."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Protocol

from bot.git.checkout import Tree
from bot.pins.source import Source
from bot.repair.backend.suite import DEVICE
from bot.repair.editor import Editor
from bot.upstream.impact.python_use import PythonFile
from bot.upstream.impact.search import python_holding, sources_holding

_ENTRY = re.compile(r"[ \t]*(\^?)(test_[\w.*+\\|()\[\]?-]*)(\$?)[ \t]*(#.*)?")
_EXCLUDING = re.compile(r"skip|exclu|disabl|fail|deny|block|black|ignor|broken|unsupported", re.I)


class Exclusions(Protocol):
    path: str

    def adding(self, reasons: Mapping[str, str]) -> Iterator[bytes]:
        """The file with these tests added; in several spellings, the likeliest first."""

    def without(self, is_stale: Callable[[str], bool]) -> bytes:
        """The file less the entries whose pattern is stale."""


def find_exclusions(tree: Tree, not_run: Collection[str]) -> Iterator[Exclusions]:
    """`not_run` names the upstream tests that did not pass on the old version."""
    for source in sources_holding(tree, "test_", ending=(".txt", ".list", ".lst", ".cfg")):
        lines = [line for line in source.plain.split("\n") if line.strip()[:1] not in ("", "#")]
        entries = [entry[2] for entry in map(_ENTRY.fullmatch, lines) if entry]
        left_out = sum(DEVICE.sub("", entry) in not_run for entry in entries)
        is_excluding = _EXCLUDING.search(source.path) or left_out == len(entries)
        if entries and len(entries) * 2 > len(lines) and is_excluding:
            yield _ListFile(source)
    for path, content in python_holding(tree, "BackendTest", ".exclude("):
        calls = _ExcludeCalls(path, PythonFile(content, "onnx"))
        if calls.anchor:
            yield calls


class _ListFile:
    """One test a line."""

    def __init__(self, source: Source) -> None:
        self.source, self.path = source, source.path
        self.lines = source.text.splitlines(keepends=True)
        self.entries = [_ENTRY.fullmatch(line.strip("\ufeff\r\n")) for line in self.lines]

    def adding(self, reasons: Mapping[str, str]) -> Iterator[bytes]:
        entries = [entry for entry in self.entries if entry]
        last, text = entries[-1], self.source.text
        newline = "\r\n" if "\r\n" in text else "\n"
        has_devices = any(DEVICE.search(entry[2]) for entry in entries)
        names = {
            name if has_devices else DEVICE.sub("", name): why for name, why in reasons.items()
        }
        ending = "$" if has_devices else "(_cpu|_cuda)?$"
        own = f"{last[1]}{{name}}{last[3]}"
        commented = f"{own}  # {{why}}" if last[4] else f"# {{why}}{newline}{own}"
        # Only a run can show whether the lines are patterns, and whether comments are allowed.
        for layout in (commented, commented.replace(own, f"^{{name}}{ending}"), own):
            lines = (layout.format(name=name, why=why) + newline for name, why in names.items())
            yield self.source.encode(text + newline * (not text.endswith("\n")) + "".join(lines))

    def without(self, is_stale: Callable[[str], bool]) -> bytes:
        pairs = zip(self.lines, self.entries, strict=True)
        kept = [line for line, e in pairs if not (e and is_stale(e[1] + e[2] + e[3]))]
        return self.source.encode("".join(kept))


class _ExcludeCalls:
    """`backend_test.exclude(pattern)`, one statement a pattern."""

    def __init__(self, path: str, file: PythonFile) -> None:
        self.path, self.file = path, file
        self.calls: dict[ast.stmt, ast.Call] = {}
        self.anchor: ast.stmt | None = None
        self.runner = ""
        for node in file.parents:
            match node:
                case ast.Expr(ast.Call(ast.Attribute(_, "exclude")) as call):
                    self.calls[node] = call
                case ast.Assign([target], ast.Call(maker)) if "BackendTest" in ast.unparse(maker):
                    self.anchor, self.runner = node, ast.unparse(target)
        if self.anchor:  # the last exclusion that holds under every condition
            block = Editor(file).block_of(self.anchor)
            self.anchor = next((s for s in reversed(block) if s in self.calls), self.anchor)

    def adding(self, reasons: Mapping[str, str]) -> Iterator[bytes]:
        assert self.anchor
        editor, call = Editor(self.file), self.calls.get(self.anchor)
        example = editor.text(call.args[0]) if call and call.args else ""
        style = re.match(r"""(r?)(["'])""", example)
        prefix, quote = style.groups() if style else ("", '"')
        lines = [
            f"{self.runner}.exclude({prefix}{quote}^{name}{_ending(name)}{quote})  # {why}"
            for name, why in reasons.items()
        ]
        editor.add_after(self.anchor, lines)
        yield editor.result()

    def without(self, is_stale: Callable[[str], bool]) -> bytes:
        editor, stale = Editor(self.file), set()
        for statement, call in self.calls.items():
            match call:
                case ast.Call(ast.Attribute(ast.Name()), [ast.Constant(str(pattern))]):
                    if is_stale(pattern):
                        stale.add(statement)
        for statement in stale:
            editor.remove(statement, stale)
        return editor.result()


def _ending(name: str) -> str:
    """Unanchored, a pattern would drop the test's `_expanded` twins too."""
    return "$" if DEVICE.search(name) else "_(cpu|cuda)$"

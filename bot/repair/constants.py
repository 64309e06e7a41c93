"""Updates constants and tables that mirror ONNX's version, opset or IR version."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.pins.source import Source
from bot.repair.draft import Draft, Situation, listed
from bot.repair.guards import is_test
from bot.repair.tables import CLAIM, extended_tables
from bot.upstream.changes import Changes
from bot.upstream.impact.search import sources_holding

_CODE = (".py", ".h", ".hpp", ".c", ".cc", ".cpp", ".inc", ".rs", ".go", ".java", ".cmake", ".td")
_SETTING = re.compile(
    r"""(?:^[ \t]*\#define[ \t]+(\w+)[ \t]+|\b(\w+)["']?(?::[ \t]*[\w\[\].]+)?[ \t]*[=:][ \t]*)"""
    r"""["']?(\d+(?:\.\d+)*)["']?[ \t]*(?:[;,]|//|$)""",
    re.MULTILINE,
)
_QUANTITIES = {
    "IR version": re.compile(r"(^|_)ir(_|$)"),
    "opset": re.compile(r"op_?set"),
    "version": re.compile(r"onnx_(\w+_)?(version|release)"),
}
_MOST_ALONE = 8


class _Constant(NamedTuple):
    source: Source
    name: str
    span: tuple[int, int]
    quantity: str
    old: str
    new: str

    @property
    def place(self) -> str:
        return f"{self.source.path}:{self.source.line_at(self.span[0])}"

    @property
    def is_claim(self) -> bool:
        """Its name, or a comment beside it, says what the project supports or has chosen."""
        line = self.source.line_at(self.span[0])
        above, own = ["", *self.source.plain.split("\n")][line - 1 : line + 1]
        comments = re.findall(r"(?:#(?!define)|//).*", f"{above.strip()}\n{own}")
        return bool(CLAIM.search(self.name) or re.search("support|tested", "".join(comments)))


def propose(situation: Situation) -> Iterator[Draft]:
    """A failing test must ask for the new value: an opset may as well be a choice as a mirror."""
    if not situation.broken:
        return
    words = ("opset", "Opset", "OPSET", "OpSet", "ir_version", "IR_VERSION", "ONNX_", "onnx_v")
    holding = sources_holding(situation.tree, *words, "VERSION_TABLE", ending=_CODE)
    sources = [source for source in holding if not is_test(source.path)]
    found = [item for source in sources for item in _constants(source, situation.changes)]
    if mirrors := [constant for constant in found if not constant.is_claim]:
        # Each alone first, so that none rises only because another had to.
        yield from (_draft([constant]) for constant in mirrors[:_MOST_ALONE])
        yield _draft(mirrors)
        for path in sorted({constant.source.path for constant in mirrors})[:5]:
            yield _draft([constant for constant in mirrors if constant.source.path == path])
    yield from extended_tables(sources, situation.changes)
    yield Draft(
        advice=[
            f"{claim.name} at {claim.place} names {claim.quantity} {claim.old} as what you support "
            f"or choose. ONNX is now at {claim.new}; raise it once that is true of the project."
            for claim in found
            if claim.is_claim
        ][:5]
    )


def _constants(source: Source, changes: Changes) -> Iterator[_Constant]:
    values = {
        "IR version": changes.spec.ir_version,
        "opset": changes.spec.opset,
        "version": (changes.old.version, changes.new.version),
    }
    text = source.code if source.path.endswith(".py") else source.plain
    for match in _SETTING.finditer(text):
        name = match[1] or match[2]
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        quantity = next((q for q, sign in _QUANTITIES.items() if sign.search(words)), None)
        starts_line = not text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        # A lower-case name within a function is an argument or a local, not a constant.
        if quantity is None or (name.islower() and not starts_line) or "runtime" in words:
            continue
        old, new = (_like(match[3], value) for value in values[quantity])
        # OPSET_23 is 23 for good.
        if match[3] == old != new and new and old not in re.findall(r"\d+", name):
            yield _Constant(source, name, match.span(3), quantity, old, new)


def _like(written: str, value: object) -> str:
    """The value with as many parts as the one that is written: 1.18 for 1.18.0."""
    return ".".join(str(value or "").split(".")[: max(written.count(".") + 1, 2)])


def _draft(constants: list[_Constant]) -> Draft:
    texts = {constant.source: constant.source.text for constant in constants}
    for constant in reversed(constants):
        text, (start, end) = texts[constant.source], constant.span
        texts[constant.source] = text[:start] + constant.new + text[end:]
    moves = [f"{c.name} ({c.old} to {c.new})" for c in constants]
    raised = [c.name for c in constants if c.quantity != "version"]
    return Draft(
        "constant",
        "Update the constants that mirror ONNX",
        f"Constants that mirror ONNX had fallen behind, and now follow it: {listed(moves)}.",
        {source.path: source.encode(text) for source, text in texts.items()},
        alerts=[f"{listed(raised)} rose with ONNX, and so will any model made from that."]
        * bool(raised),
    )

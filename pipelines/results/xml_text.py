"""The text of a test report: made legal XML on the way in, and kept to a bounded size."""

from __future__ import annotations

import codecs
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

#: Of one error's text, this much of the start and of the end is kept.
KEPT_CHARACTERS = 100_000

#: Small enough to stay in the processor's cache.
_CHUNK_BYTES = 1 << 18
_LONGEST_REFERENCE = 12
# XML forbids these, yet runners copy them from a test's output. A bare NUL is a sign of damage.
_FORBIDDEN = bytes(set(range(1, 32)) - set(b"\t\n\r"))
_RAW = re.compile(b"[%s]" % re.escape(_FORBIDDEN))
_REFERENCE = re.compile(
    rb"&#(?:0*(?P<decimal>[0-8]|1[124-9]|2\d|3[01])|x0*(?P<hex>[0-8bcefBCEF]|1[\da-fA-F]));"
)
_COLOUR = re.compile(r"#x1B\[[\d;]*[mK]")


def _is_utf16(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def parser_for(path: Path) -> expat.XMLParserType:
    """A parser for what `chunks` and `legal_chunks` give."""
    parser = expat.ParserCreate("utf-8" if _is_utf16(path) else None)
    parser.buffer_text = True
    return parser


def chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        read = iter(lambda: file.read(_CHUNK_BYTES), b"")
        yield from map(str.encode, codecs.iterdecode(read, "utf-16")) if _is_utf16(path) else read


def legal_chunks(path: Path) -> Iterator[bytes]:
    """The file, with each forbidden character spelt out as pytest does it: `#x1B`."""
    held = b""
    for read in chunks(path):
        chunk, held = held + read, b""
        if (cut := chunk.rfind(b"&", -_LONGEST_REFERENCE)) >= 0:
            chunk, held = chunk[:cut], chunk[cut:]
        yield _legal(chunk)
    yield _legal(held)


def _legal(chunk: bytes) -> bytes:
    if any(byte in chunk for byte in _FORBIDDEN):  # far quicker than the search itself
        chunk = _RAW.sub(lambda match: b"#x%02X" % ord(match[0]), chunk)
    return _REFERENCE.sub(_spelt_out, chunk)


def _spelt_out(reference: re.Match[bytes]) -> bytes:
    decimal = reference["decimal"]
    return b"#x%02X" % (int(decimal) if decimal else int(reference["hex"], 16))


class Text:
    """An element's text, less its colours. The middle of a huge one gives way to its digest."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.size = self.cut = 0
        self.digest = hashlib.sha256()

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.size += len(piece)
        if self.size > 8 * KEPT_CHARACTERS:
            self._shorten()

    def _shorten(self) -> str:
        text = "".join(self.pieces)
        if middle := text[KEPT_CHARACTERS:-KEPT_CHARACTERS]:
            self.digest.update(middle.encode())
            self.cut += len(middle)
            text = text[:KEPT_CHARACTERS] + text[-KEPT_CHARACTERS:]
        self.pieces, self.size = [text], len(text)
        return text

    def value(self) -> str:
        text = self._shorten()
        if self.cut:
            mark = f"\n[{self.cut:,} characters cut, digest {self.digest.hexdigest()[:12]}]\n"
            text = text[:KEPT_CHARACTERS] + mark + text[KEPT_CHARACTERS:]
        return _COLOUR.sub("", text)


def bounded(attribute: str) -> str:
    """An attribute's value, treated like an element's text."""
    if not attribute:
        return ""
    text = Text()
    text.add(attribute)
    return text.value()

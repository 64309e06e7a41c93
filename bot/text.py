"""Keeps other people's text as text in GitHub's Markdown."""

from __future__ import annotations

import re
from urllib.parse import quote

from pipelines.progress import printable, shortened

#: GitHub refuses a longer comment or pull request body.
BODY_LIMIT = 65_536

_BREAK = "\u200b"
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_MARKUP = re.compile(r"[&<>\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[-+=#]")
_CODE_SPAN = re.compile(r"(?<![^\s(])`([^`\s][^`]*)`(?![^\s.,;:)])")
_BEGINS_BLOCK = re.compile(r"\s*[-+=#\d]")
_ORDERED_ITEM = re.compile(r"^(\d+)([.)])(?= |$)")
_AUTOLINK = re.compile(r"@(?=\w)|#(?=\d)|GH-(?=\d)|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_SKIP_CI = re.compile(
    r"\[(?=\s*(?:(?:skip|no)[ -]|(?:ci|actions)[ -]skip))|\bskip(?=-checks)", re.I
)


def one_line(text: str, limit: int | None = None) -> str:
    text = " ".join(printable(text).split())
    return text if limit is None else shortened(text, limit)


def inert(text: str) -> str:
    """Plain text, as in a commit message, that mentions, links, closes and skips nothing."""
    for pattern in (_AUTOLINK, _SKIP_CI):
        text = pattern.sub(lambda match: match[0] + _BREAK, text)
    return text


def escape(text: str, limit: int | None = None) -> str:
    """One line of inert text with no Markdown or HTML meaning, also in a table cell."""
    text = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), inert(one_line(text, limit)))
    return _ORDERED_ITEM.sub(r"\1\\\2", text)


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _without_comments(text: str) -> str:
    # The bot keeps its markers and state in HTML comments, and finds them in the raw body.
    return text.replace("<!--", f"<{_BREAK}!--")


def code(text: str, limit: int | None = None, *, in_table: bool = False) -> str:
    text = _without_comments(one_line(text, limit)) or " "
    if in_table:
        text = text.replace("\\|", f"\\{_BREAK}|").replace("|", "\\|")
    ticks = "`" * (_longest_backtick_run(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def prose(text: str, limit: int | None = None) -> str:
    """Like `escape`, but what stands between backticks stays code."""
    pieces = _CODE_SPAN.split(one_line(text, limit))
    pieces[::2] = map(escape_within, pieces[::2])
    pieces[1::2] = map(code, pieces[1::2])
    return "".join(pieces) if pieces[1:] and not _BEGINS_BLOCK.match(text) else escape(text, limit)


def escape_within(text: str) -> str:
    """`escape` for a piece of a line, which keeps the spaces at its ends."""
    return escape(f"|{text}|")[2:-2]


def fenced(text: str, language: str = "text") -> str:
    text = _without_comments(printable(text)).strip("\n")
    fence = "`" * max(3, _longest_backtick_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def link(label: str, url: str | None) -> str:
    """`label` is already Markdown. Anything but a web address leaves it unlinked."""
    if not url or not url.startswith(("https://", "http://")):
        return label
    return f"[{label}]({quote(printable(url), safe=':/?#@&=+,;%~')})"


def details(summary: str, body: str) -> str:
    """A folded section. `summary` is the bot's own text; `body` is Markdown."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def plural(count: int, noun: str, many: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"

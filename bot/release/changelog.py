"""The changelog file. The mark in its newest section is how a merged release is recognised,
whatever the pull request was called and however it was merged."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import Version

from bot.git.checkout import Tree
from bot.upstream.versions import parse_version
from pipelines.errors import UserError

MARK_PREFIX = "<!-- onnx-sync-bot:release v1 "
_MARK = re.compile(re.escape(MARK_PREFIX) + r"(\S+) covers ([0-9a-f]{40,64}) -->")
_VERSION = r"(?:Version |Release |Changes in )?\[?v?\d+\.\d.*"
_RULE = r"(?:={3,}|-{3,}|~{3,}|\^{3,}|\*{3,}|\+{3,}|#{3,}|'{3,}|\"{3,}|_{3,})[ \t]*\r?"
_RELEASE_HEADING = re.compile(
    rf"^(?:#{{1,3}} +{_VERSION}"
    rf"|(?:(?<![^\r\n]\n)(?<![^\n]\r\n)(?P<over>{_RULE})\n)?{_VERSION}\n(?P<under>{_RULE})$)",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Section:
    version: Version
    #: The last commit that the notes describe.
    covers: str
    notes: str

    @property
    def mark(self) -> str:
        return f"{MARK_PREFIX}{self.version} covers {self.covers} -->"


class Changelog:
    def __init__(self, tree: Tree, path: str) -> None:
        # "Changelog.md" beside a new "CHANGELOG.md" could not be checked out on macOS or Windows.
        alike = (name for name in tree.entries if name.casefold() == path.casefold())
        self.path = path if path in tree.entries else next(alike, path)
        if self.path in tree.entries and not tree.entries[self.path].mode.startswith("100"):
            raise UserError(f"{path} is a link. Name its target as `changelog` under [release].")
        content = tree.read([self.path]).get(self.path, b"")
        if b"\0" in content:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        self._text = content.decode(errors="surrogateescape")
        self._bom = "\ufeff" if self._text.startswith("\ufeff") else ""
        self._text = self._text.removeprefix("\ufeff")

    @property
    def newest(self) -> Section | None:
        """The top section, if the bot wrote it. People may have edited its notes."""
        start, end = self._top()
        mark = _MARK.search(self._text, start, end)
        if not mark or not (version := parse_version(mark[1])):
            return None
        notes = self._text[mark.end() : end].replace("\r\n", "\n").strip()
        return Section(version, mark[2], notes.encode(errors="replace").decode())

    def with_section(self, section: Section, date: str, *, replace_newest: bool) -> bytes:
        start, end = self._top()
        newline = "\r\n" if "\r\n" in self._text else "\n"
        before, after = self._text[:start], self._text[end if replace_newest else start :]
        opening = before.rstrip("\r\n") if self._text.strip() else "# Changelog"
        heading = self._heading(f"{section.version} ({date})")
        # In reStructuredText, two dots make the mark a comment.
        mark = f"\n.. {section.mark}" if self.path.endswith(".rst") else section.mark
        entry = f"{heading}\n{mark}\n\n{section.notes}\n"
        parts = [opening and opening + newline, entry.replace("\n", newline), after]
        return (self._bom + newline.join(filter(None, parts))).encode(errors="surrogateescape")

    def _heading(self, title: str) -> str:
        """A release's heading, in the style of the newest one."""
        newest = _RELEASE_HEADING.search(self._text)
        if not (newest and newest["under"]):
            return f"## {title}"
        rule = newest["under"][0] * len(title)
        return f"{rule}\n{title}\n{rule}" if newest["over"] else f"{title}\n{rule}"

    def _top(self) -> tuple[int, int]:
        headings = _RELEASE_HEADING.finditer(self._text)
        start, end = (next(headings, None) for _ in range(2))
        return start.start() if start else len(self._text), end.start() if end else len(self._text)

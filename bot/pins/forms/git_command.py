"""pip's `git+URL@ref`, and a script's `git clone` with `--branch` or a `git checkout` after it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import places
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import WORD, Text, git_pin

_PIP = re.compile(rf"(?:(?<![\w.-])(?P<name>[\w.-]++)(?:\[[\w, ]*\])? *@ *)?\bgit\+(?P<url>{WORD})")
_PIP_URL = re.compile(r"(?P<url>\w+://[^/]*/[^@#]+)@(?P<ref>[^#]+)(?:#.*?egg=(?P<egg>[\w.-]+))?")
_CLONE = re.compile(r"\bgit +clone\b((?:\\ *\n|[^\n;&|]){1,1000})")
_BRANCH = re.compile(rf"""\s(?:-b|--branch)[ =]+["']?({WORD})""")
_CHECKOUT = re.compile(
    rf"""\bgit +(?:-C +\S+ +)?(?:checkout|reset|switch) +(?:--?[\w-]+ +)*["']?(?:tags/)?({WORD})"""
)
_CHECKOUT_WITHIN = re.compile(r"(?:.{0,1000}\n?){4}")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for match in _PIP.finditer(source.code) if "git+" in source.code else ():
        text = Text.expanded(source, match.span("url"))
        parts = _PIP_URL.match(text.value)
        if not parts or not places.is_installed(source, match.start()):
            continue
        if subject.is_meant(match["name"] or parts["egg"] or "", parts["url"]):
            ref = text.part(*parts.span("ref"))
            yield from git_pin(source, "git url", parts["url"], ref, match.start())
    for clone in _CLONE.finditer(source.code):
        if not places.is_message(source, clone.start()):
            yield from _clone_pin(source, subject, clone)


def _clone_pin(source: Source, subject: Subject, clone: re.Match[str]) -> list[Pin]:
    words = re.compile(WORD).finditer(source.code, *clone.span(1))
    values = (Text.expanded(source, word.span()).value for word in words)
    url = next((value for value in values if re.match(r"\w+://|\w+@[\w.]+:", value)), "")
    if not subject.is_repository(url):
        return []
    window = _CHECKOUT_WITHIN.match(source.code, clone.end())
    end = window.end() if window else clone.end()
    if following := _CLONE.search(source.code, clone.end(), end):
        end = following.start()
    checkout = _CHECKOUT.search(source.code, clone.end(), end)
    if not (chosen := checkout or _BRANCH.search(source.code, *clone.span(1))):
        return []
    ref = Text.expanded(source, chosen.span(1))
    # `--branch` and `tags/` take no commit.
    tags_only = not checkout or source.code.endswith("tags/", 0, chosen.start(1))
    return git_pin(source, "git clone", url, ref, chosen.start(1), tags_only=tags_only)


FORM = Form(places.INSTALLERS, find)

"""An archive that a script downloads or that pip is pointed at."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bot.pins import places
from bot.pins.archives import Archive, archive_pin
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import REFERENCE, WORD, Text, definitions

_URL = re.compile(rf"(?<![\w+/])(?:https?|file)://{WORD}")
_HASH = r"\b(?:[0-9a-fA-F]{64}){1,2}\b"
_ANY_HASH = rf"{_HASH}|\b[0-9a-fA-F]{{32}}(?:[0-9a-fA-F]{{8}})?\b"
_CHECKER = r"(?:sha\d*|md5)sum"
_HASH_WORDS = {"archive", "checksum", "hash", "sha", "sha256", "sha256sum", "sha512", "tarball"}
_REACH = 10_000
# These have forms of their own, which know which hash belongs to which URL.
_STRUCTURED = (".cmake", "cmakelists.txt", "meta.yaml", "recipe.yaml")


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    for match in () if source.name.endswith(_STRUCTURED) else _URL.finditer(source.code):
        archive = Archive.at(Text.expanded(source, match.span()))
        ours = archive and subject.is_repository(archive.repository)
        if archive and ours and not places.is_message(source, match.start()):
            yield from archive_pin(
                source,
                "download",
                subject,
                match.start(),
                label="",
                urls=[archive.url],
                digests=_digests(source, subject, archive, match),
                names=_names(source, subject, archive, match),
            )


def _digests(source: Source, subject: Subject, archive: Archive, url: re.Match[str]) -> list[Text]:
    """The hash beside the URL or checked right after it, or else in a constant named for it."""
    start, end = source.statement_at(url.start())
    if end < len(source.code):
        following = source.statement_at(end + 1)[1]
        end = following if re.search(_CHECKER, source.code[end:following]) else end
    if later := _URL.search(source.code, url.end(), end):
        end = later.start()
    if not source.code.startswith("ADD ", start):  # Docker's ADD has its --checksum first
        start = url.start()
    # Forty digits may as well be a commit, unless they are checked or in the next column.
    short = rf"{_CHECKER}|#(?:sha1|md5)=|\A\W+[0-9a-fA-F]{{32}}"
    rest = source.code[url.end() : end]
    digest = _ANY_HASH if re.search(short, rest) or re.search(short, url[0]) else _HASH
    nearby = re.compile(f"{digest}|{REFERENCE}").finditer(source.code, start, end)
    spans = [match.span() for match in nearby]
    for name, values in definitions(source).items():
        spans += values if subject.is_named_with(name, _HASH_WORDS) else []
    texts = (Text.expanded(source, span) for span in spans)
    return [t for t in texts if re.fullmatch(digest, t.value) and t.value != archive.ref][:1]


def _names(source: Source, subject: Subject, archive: Archive, url: re.Match[str]) -> list[Text]:
    """Later uses of the downloaded file's name, and of the folder that it unpacks to."""
    file_name = re.escape(re.split(r"[?#]", archive.url.value)[0].rpartition("/")[2])
    folder = rf"(?i:{re.escape(subject.package)})-[0-9a-f][\w.]*"
    uses = re.compile(rf"{_URL.pattern}|(?<![\w.-])({file_name}|{folder})")
    found = uses.finditer(source.code, url.end(), url.end() + _REACH)
    return [Text.at(source, use.span(1)) for use in found if use[1]]


FORM = Form(places.INSTALLERS, find)

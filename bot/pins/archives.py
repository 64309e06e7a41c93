"""An archive's URL, with the hashes and folder names that depend on it."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.pins.hashes import archive_digest
from bot.pins.pin import (
    COMMIT,
    VERSION,
    CannotMove,
    Pin,
    Slot,
    Span,
    Writer,
    is_ref,
    ref_writer,
    tag_writer,
    version_in,
)
from bot.pins.source import Source
from bot.pins.subject import Subject
from bot.pins.variables import Text
from pipelines.revision import Revision

_EXTENSION = r"\.(?:zip|tgz|tar(?:\.\w+)?)"
_REF = r"(?P<ref>(?:refs/tags/)?[^/]+?)"
# GitHub and GitLab make these for any ref, so they can follow commits too.
_GENERATED = (
    rf"(?P<repository>.+?)(?:/-)?/archive/{_REF}(?:/[^/]+)?{_EXTENSION}",
    rf"(?P<repository>.+?)/(?:zip|tar\.gz|tarball|zipball)/{_REF}",
)
_PUBLISHED = (
    rf"(?P<repository>.+?)/releases/download/{_REF}/[^/]+{_EXTENSION}",
    # A folder that is named after the file's hash cannot be worked out for another release.
    rf"(?!.*/[0-9a-f]{{60}}/)(?P<repository>.+?)[-/](?P<ref>v?{VERSION}|{COMMIT}){_EXTENSION}",
)
_FORGE = r"https://(?:github|gitlab)\.com/.+"
_DIGEST = re.compile(
    r"(?P<named>sha(?:256|384|512))-(?P<base64>[A-Za-z0-9+/]+=*)|\b(?P<hex>[0-9a-fA-F]{32,128})\b"
)
_BY_LENGTH = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}


@dataclass(frozen=True)
class Archive:
    url: Text
    repository: str
    ref: str
    ref_span: Span
    generated: bool

    @classmethod
    def at(cls, url: Text) -> Archive | None:
        address = re.split(r"[?#]", url.value)[0]
        for pattern in (*_GENERATED, *_PUBLISHED) if len(address) < 1000 else ():
            if match := re.fullmatch(pattern, address):
                found = cls(url, match[1], match["ref"], match.span("ref"), pattern in _GENERATED)
                return found if is_ref(found.ref) else None
        return None

    def rewritten(self, target: Revision) -> str:
        value = self.url.value
        for (start, end), write in reversed(list(self.places(self.url))):
            value = value[:start] + write(target) + value[end:]
        return value

    def places(self, text: Text) -> Iterator[tuple[Span, Writer]]:
        """Where the text, which is this URL or a name made from it, spells the ref."""
        version = version_in(self.ref)
        core = rf"(?<![\d.]){re.escape(version)}(?!\.?\d)" if version else rf"{self.ref}[0-9a-f]*"
        movable = self.generated and text.slot(str) is not None
        # The folders and the host before the ref are not part of it.
        first = self.ref_span[0] if text is self.url and self.generated else 0
        for match in re.compile(core).finditer(text.value, first):
            if text is self.url and self.generated and match.end() == self.ref_span[1]:
                if text.part(*self.ref_span).slot(str):
                    yield self.ref_span, ref_writer(self.ref)
                    continue
                movable = False
            bare = movable and not text.value.endswith("v", 0, match.start())
            yield match.span(), (ref_writer if bare or not version else tag_writer)(match[0])


def archive_pin(
    source: Source,
    form: str,
    subject: Subject,
    offset: int,
    *,
    label: str,
    urls: Sequence[Text],
    digests: Sequence[Text] = (),
    names: Sequence[Text] = (),
) -> list[Pin]:
    """The pin that one download makes, if it is of the dependency.

    `urls` are mirrors of one file, and `names` are file or folder names that contain its ref.
    """
    archives = [archive for url in urls if (archive := Archive.at(url))]
    archives = [each for each in archives if subject.is_meant(label, each.repository)]
    if not archives:
        return []
    # A mirror's URL usually embeds the original's, and has new files later.
    main = min(archives, key=lambda archive: len(archive.url.value))
    texts = [*((each, each.url) for each in archives), *((main, name) for name in names)]
    slots = [
        text.part(*span).slot(write) or _refusing(source, offset, "its version")
        for archive, text in texts
        for span, write in archive.places(text)
    ]
    for digest in digests:
        slots.append(_digest_slot(digest, main) or _refusing(source, offset, "its hash"))
    upstream = main.repository if re.fullmatch(_FORGE, main.repository) else None
    return [source.pin(form, main.ref.removeprefix("refs/tags/"), offset, slots, upstream)]


def _digest_slot(digest: Text, archive: Archive) -> Slot | None:
    match = _DIGEST.search(digest.value)
    algorithm = match and (match["named"] or _BY_LENGTH.get(len(match["hex"])))
    if not match or not algorithm:
        return None
    old = match["hex"]

    def write(target: Revision) -> str:
        new = archive_digest(archive.rewritten(target), algorithm)
        if not old:
            return base64.b64encode(new).decode()
        return new.hex().upper() if old.isupper() else new.hex()

    return digest.part(*match.span("hex" if old else "base64")).slot(write, downloads=True)


def _refusing(source: Source, offset: int, what: str) -> Slot:
    def refuse(_: Revision) -> str:
        raise CannotMove(f"{what} is not written out in one piece in that file")

    return source.slot((offset, offset), refuse)

"""The hashes of a new archive or release."""

from __future__ import annotations

import re

from bot.pins.pin import CannotMove, Slot
from bot.pins.source import Source
from bot.pins.subject import Subject
from pipelines.progress import working
from pipelines.revision import Revision
from pipelines.secrets import without_credentials

_HASH_OPTION = r"--hash[= ]\w+:[0-9a-fA-F]+"
_INDEX_OPTION = r"^[ \t]*(?:-i|--(?:extra-)?index-url|-f|--find-links|--no-index)\b.*"
_MAX_ARCHIVE_BYTES = 2 << 30


def archive_digest(url: str, algorithm: str) -> bytes:
    import hashlib
    from http.client import HTTPException
    from urllib.request import urlopen

    if not url.startswith(("https://", "http://", "file://")):
        raise CannotMove(f"its archive {url} is not at an http, https or file URL")
    digest, size = hashlib.new(algorithm), 0
    shown = without_credentials(url.partition("?")[0])
    try:
        with working(f"Hashing {shown}"), urlopen(url, timeout=60) as response:
            while chunk := response.read(1 << 20):
                digest.update(chunk)
                if (size := size + len(chunk)) > _MAX_ARCHIVE_BYTES:
                    raise CannotMove(f"{shown} is larger than 2 GiB")
            if size < int(response.headers.get("Content-Length") or 0):
                raise CannotMove(f"the download of {shown} was cut short")
    except (OSError, ValueError, HTTPException) as error:
        raise CannotMove(f"{shown} could not be downloaded to hash it ({error})") from error
    return digest.digest()


def requirement_slots(source: Source, subject: Subject, offset: int) -> list[Slot]:
    """A slot for the `--hash` options of the requirement at this offset, if it has any."""
    end = source.statement_at(offset)[1]
    old = list(re.compile(_HASH_OPTION).finditer(source.code, offset, end))
    if not old:
        return []
    before_last = source.text[old[-2].end() if old[1:] else offset : old[-1].start()]
    separator = before_last[len(before_last.rstrip(" \t\r\n\\")) :]

    def write(target: Revision) -> str:
        from pipelines.uv import UvError, run_uv

        index = re.findall(_INDEX_OPTION, source.code, re.MULTILINE)
        wanted = f"{subject.package_for(target)}=={target.version}"
        options = ("--generate-hashes", "--no-deps", "--universal", "--no-header")
        try:
            with working(f"Asking the package index for the hashes of {wanted}"):
                listing = run_uv("pip", "compile", *options, "-", stdin="\n".join([*index, wanted]))
        except UvError as error:
            raise CannotMove(f"its hashes could not be looked up ({error})") from error
        if not (new := re.findall(_HASH_OPTION, listing)):
            raise CannotMove(f"the package index gave no hashes for {wanted}")
        return separator.join(new)

    return [source.slot((old[0].start(), old[-1].end()), write, downloads=True)]

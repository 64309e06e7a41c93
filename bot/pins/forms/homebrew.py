"""A Homebrew formula's `url` and `sha256`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.pins.archives import archive_pin
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from bot.pins.variables import Text

_DOWNLOAD = re.compile(
    r'^[ \t]*url "(?P<url>[^"\n]+)" *\n(?:[ \t]*mirror .*\n)*[ \t]*sha256 "(?P<hash>\w+)"',
    re.MULTILINE,
)
_REVISION = re.compile(r"^  revision \d+ *\n", re.MULTILINE)


def find(source: Source, subject: Subject) -> Iterator[Pin]:
    # Homebrew counts rebuilds of one version, and a new version has had none.
    is_own_formula = subject.is_named(source.name.removesuffix(".rb"))
    rebuilds = _REVISION.finditer(source.code) if is_own_formula else ()
    resets = [source.slot(line.span(), lambda _: "") for line in rebuilds]
    for match in _DOWNLOAD.finditer(source.code):
        url, digest = Text.at(source, match.span("url")), Text.at(source, match.span("hash"))
        for pin in archive_pin(
            source, "homebrew", subject, match.start("url"), label="", urls=[url], digests=[digest]
        ):
            yield replace(pin, slots=(*pin.slots, *resets))


FORM = Form(r".*\.rb", find)

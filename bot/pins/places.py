"""The kinds of file that install packages, and which of their lines do so rather than say so."""

from __future__ import annotations

import re

from bot.pins.source import Source

REQUIREMENTS = r".*\.(?:txt|in|pip|lock)|requirements|constraints"
PROJECT_FILES = r".*\.(?:toml|cfg|ini)|pipfile"
SCRIPTS = (
    r".*\.(?:sh|bash|ps1|bat|cmd|ya?ml|mk|env|py|cmake|dockerfile)"
    r"|(?:docker|container|make|gnumake|just|jenkins)file.*|cmakelists\.txt"
)

_LOOK_BACK = 4000
_INSTALLER = re.compile(r"\b(?:install|add|create|download|wheel)\b|--with\b")
_MESSAGE = re.compile(
    r"\b(?:echo|printf?|raise|warn(?:ing)?|write-host|message|log(?:ger|ging)?\.\w+)[\s(]"
    r"|(?:error|exception)\(|^[\s-]*(?:name|displayname|description|title|summary|body)\s*:",
    re.IGNORECASE,
)
# Nothing, or a list item, key or tox factor, and then perhaps other requirements.
_LIST_START = re.compile(r"\s*+(?:- +)?(?:[\w{},!.-]++ *[:=] *)?(?:[\w.\[\]-]++[=<>~]\S++ +)*+")


def is_installed(source: Source, offset: int) -> bool:
    """Whether the requirement that starts here is one, and not a part of a sentence."""
    start, end = source.statement_at(offset)
    before = source.code[max(start, offset - _LOOK_BACK) : offset]
    command = re.split(r"&&|\|\||;\s", before)[-1]
    if _MESSAGE.search(command):
        after = source.code[offset : min(end, offset + _LOOK_BACK)]
        return bool(re.search(r"(?:^|\s)>>? *[^&\s]", after))  # it writes a requirements file
    if before.endswith(("'", '"')):
        return True
    if source.name.endswith(".py"):
        # A string that starts a line is more often the rest of an error message.
        return bool(_INSTALLER.search(command)) and "(" in command
    if source.name.endswith((".txt", ".in")) and source.name != "cmakelists.txt":
        return not before.strip()
    return bool(_INSTALLER.search(command) or _LIST_START.fullmatch(before))

"""The kinds of file that install packages, and which of their lines do so rather than say so."""

from __future__ import annotations

import re

from bot.pins.source import Source

_REQUIREMENTS = r".*\.(?:txt|in|pip|lock)|requirements|constraints"
_PROJECT_FILES = r".*\.(?:toml|cfg|ini)|pipfile"
SCRIPTS = (
    r".*\.(?:sh|bash|ps1|bat|cmd|ya?ml|mk|env|py|cmake|dockerfile)"
    r"|(?:docker|container|make|gnumake|just|jenkins)file.*|cmakelists\.txt"
)
INSTALLERS = f"{_REQUIREMENTS}|{_PROJECT_FILES}|{SCRIPTS}"

_LOOK_BACK = 2000
_INSTALLER = re.compile(r"(?:\b|_)(?:install|add|create|download|wheel)\b|--with\b")
_MESSAGE = re.compile(
    r"\b(?:echo|printf?|raise|warn(?:ing)?|write-host|message|log(?:ger|ging)?\.\w+)[\s(]"
    r"|(?:error|exception)\(|^[\s-]*(?:name|displayname|description|title|summary|body)\s*:",
    re.IGNORECASE,
)
_SEPARATOR = r"&&|\|\||;\s"
_SENTENCE = re.compile(r"[\w.-]+==[\w.]+,? (?:is|was|has|does|and|or|for|to|must|needs|requires) ")
# Nothing, or a list item, key or tox factor, and then perhaps other requirements.
_LIST_START = re.compile(r"\s*+(?:- +)?(?:[\w{},!.-]++ *[:=] *)?(?:[\w.\[\]-]++[=<>~]\S++ +)*+")


def text_before(source: Source, offset: int) -> str:
    """The part of the statement that comes before this offset."""
    return source.code[max(source.statement_at(offset)[0], offset - _LOOK_BACK) : offset]


def is_message(source: Source, offset: int) -> bool:
    """Whether the text here is shown to people, as in `echo "try onnx==1.17.0"`."""
    command = re.split(_SEPARATOR, text_before(source, offset))[-1]
    after = source.code[offset : min(source.statement_at(offset)[1], offset + _LOOK_BACK)]
    written_to_a_file = re.search(r"\s>>? *[^&\s]", re.split(_SEPARATOR, after)[0])
    return bool(_MESSAGE.search(command)) and not written_to_a_file


def is_installed(source: Source, offset: int) -> bool:
    """Whether the requirement that starts here is one, and not a part of a sentence."""
    before = text_before(source, offset)
    if is_message(source, offset) or _SENTENCE.match(source.code, offset):
        return False
    if before.endswith(("'", '"')):
        return True
    if source.name.endswith(".py"):
        # A string that starts its line is more often the rest of an error message than a command.
        return bool(_INSTALLER.search(before)) and "(" in before
    if source.name.endswith((".txt", ".in")) and source.name != "cmakelists.txt":
        return before.strip() in ("", "-e", "--editable")
    return bool(_LIST_START.fullmatch(before) or _INSTALLER.search(before))

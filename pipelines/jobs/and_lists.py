"""Makes bash tell of a command that fails before `&&` inside a loop, a function or a group.

No trap sees such a failure, and the next command overwrites its status.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_REST_OF_LIST = re.compile(
    rf"(?:{_QUOTED}|(?:&&|\|\|?)(?:\s|#[^\n]*)*|\S#|[^;\n#'\"])*(?:[;\s]*[}})] *\|\|)?", re.DOTALL
)
_CONTINUED = re.compile(r"(?:\\|(?<=&&)|(?<=\|)) *\n")
_OPENING = re.compile(r"(?:\s|(?:do|then|else)\s|(?:\w+ *\(\) *)?\{\s|\((?!\()|[^\s()]+\)\s)*")
_CONDITION = re.compile(r"(if|elif|while|until)\s")
_MARK = re.compile(r'\|\| __bot_cut "\$\?" .*? (?:last|more) "\$_" ', re.DOTALL)


def with_cuts_marked(statement: str, parses: Callable[[str], bool]) -> str:
    """The statement does the same, and calls `__bot_cut` where `&&` leaves a command out."""
    marked = statement
    for operator in reversed(list(re.finditer("&&", statement))):
        at = operator.start()
        if not (mark := _mark(statement[:at], statement[at:])):
            continue
        # Only bash knows whether this is its operator, or part of a string or of `[[ ]]`.
        candidate = f"{marked[:at]} {mark}{marked[at:]}"
        if parses(candidate) and not parses(f"{marked[:at]}&& ;{marked[at + 2 :]}"):
            marked = candidate
    return marked


def without_marks(command: str) -> str:
    return _MARK.sub("", command)


def _mark(before: str, after: str) -> str | None:
    rest = _REST_OF_LIST.match(after)
    assert rest
    operators = re.sub(_QUOTED, "", rest[0][2:])
    head = re.split(r"[;\n]", _CONTINUED.sub(" ", before))[-1]
    if "||" in operators or _CONDITION.match(_without_opening(head)):
        return None  # the script deals with the failure
    if not after[rest.end() :].strip("; \n"):
        return None  # the statement's own status tells
    command = _without_opening(re.split(r"&&|\|\|", head)[-1]).strip()
    position = "more" if "&&" in operators else "last"
    return f'|| __bot_cut "$?" {shlex.quote(command)} {position} "$_" '


def _without_opening(text: str) -> str:
    return _OPENING.sub("", text, count=1)

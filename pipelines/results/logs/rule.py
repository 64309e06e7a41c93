"""What a log rule is, and how many of them are tried on a line at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import re2

from pipelines.results.logs.lines import options

#: In a cue: any colour codes, and what can stand before a line's first character.
COLOURS = r"(?:\x1b\[[0-9;]*[mK])*"
START = r"(?:^|\r|[0-9Z\]:O|] |\x1b\[[0-9;]*[mK]|\xef\xbb\xbf)"
#: A test's outcome, and not the level of a logger's message.
BAD = (
    r"(?:^|[^_X])FAIL"
    rf"|(?:{START}|\.\.\. |<<< |  )ERROR{COLOURS}(?::| \[|!| +[\d(]| in | \S+(?:::|\.py)|\r|$)"
    rf"|::[^\r\n]* {COLOURS}ERROR"
)


@dataclass(frozen=True)
class Rule:
    #: RE2, searched for in a line that has lost its timestamp and colours.
    pattern: str
    #: RE2 for a short piece of the same line as it is in the file. One pass finds all cues, and
    #: only those lines are read. Without one, the rule sees just the end of a failed step.
    cue: str | None

    def groups(self, text: str) -> dict[str, str]:
        """The named groups. In `(?P<test>a)|(?P<test2>b)`, either is "test"."""
        pattern = _compiled(self.pattern)
        match = pattern.search(text.encode())
        return {
            name.rstrip("0123456789"): value.decode()
            for name, index in pattern.groupindex.items()
            if (value := match[index])
        }


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern, options())


R = TypeVar("R", bound=Rule)


class RuleSet(Generic[R]):
    def __init__(self, rules: Sequence[R]) -> None:
        self.rules = rules
        self.cues = list(dict.fromkeys(rule.cue for rule in rules if rule.cue))
        self._set = re2.Set.SearchSet(options())
        for rule in rules:
            self._set.Add(rule.pattern)
        self._set.Compile()

    def matching(self, text: str) -> list[R]:
        """In the order of the list."""
        return [self.rules[index] for index in sorted(self._set.Match(text.encode()) or ())]

"""Recognises the bot's words in a pull request that has no record of them.

Release 0.1.0 kept none. A line that is not surely the bot's is kept as a person's.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_TITLES = {"bump": r"Automatic update of \S+ to [\w.+!-]+", "release": r"Release \d[\w.+!-]*"}
_CODE, _COMMIT = r"`[^`]+`", r"\[?`[0-9a-f]{8}`"
_BUMP = (
    r"(?:(?:\*\*)?(?:Opset|IR) \d+(?: → \d+\*\*|, unchanged)\. ?)+(?:No operator changed\.)?",
    r"\*\*(?:This goes backwards|Upstream history was rewritten|This update stops at the last).*",
    r"The (?:operator changes are|commit list is) unavailable: .*",
    rf"Previous import was {_CODE}(?: \({_CODE}\))?; this is {_CODE}(?: \({_CODE}\))?\."
    r"(?: \[Compare\]\(\S+\)\.| They are the same commit\.)?",
    r"### (?:What this reaches in this repository|Operators|What \S+ requires)",
    r"### (?:Included changes|Only in the previous pin): [\d, of]+ commits?",
    r"<details><summary>(?:[\d,]+ (?:commit|operator).*|Left alone \(\d+\))</summary>",
    rf"- {_COMMIT}.* \(.*\)",
    rf"- (?:(?:Added|New version|Removed): )?{_CODE}(?:, {_CODE})*",
    r"- (?:Changed in place|In no release yet.*|Other new versions.*|Operators that you use.*): .*",
    r"- .*; (?:you (?:use|name|allow|pin|run) .*|[\d,]+ lowerings? emits? it.*)",
    rf"- {_CODE} (?:is no longer needed|\((?:new|was {_CODE})\))",
    r"- `[^`]+:\d+`: .*",
    r"- (?:… )?and [\d,]+ more(?:, left out for length)?",
    rf"\*\*Files changed:\*\*(?: {_CODE},?)*(?: and [\d,]+ more)?",
    r"An earlier update from this pin, #\d+, was (?:closed|merged and then reverted)\.",
)
_RELEASE = (
    r".*Merge this to release \*\*.*commit to this branch\.",
    r"No notable changes\.",
    r"### (?:Breaking changes|Features|Fixes|Performance|Reverts|Dependencies|Other changes)",
    r"- .* \((?:\[(?:#\d+|[0-9a-f]{7})\]\(\S+\)|#\d+|[0-9a-f]{7})\)",
    r"- Update \S+(?: from \S+)? to \S+(?: in \d+ updates)?",
    r"  - (?:Opset \d|IR version \d|Operators |No operator changed|The opset and operator).*",
)
_LINES = {"bump": _BUMP, "release": _RELEASE}


def own_title(title: str, mark: str) -> str:
    """The part of the title that the bot wrote, or ""."""
    found = re.search(_TITLES[mark], title)
    return found[0] if found else ""


def own_lines(lines: Sequence[str], mark: str) -> set[int]:
    """The numbers of the lines that the bot wrote."""
    pattern, ours, in_our_fold = re.compile("|".join(_LINES[mark])), set(), False
    listed = _in_lists_under(pattern, lines)
    for number, line in enumerate(map(str.rstrip, lines)):
        if line.lstrip().startswith("- ") and number not in listed:
            continue  # a person's list can read just like the bot's
        continues_ours = number - 1 in ours and re.match(r"  [^ -]", line)
        if pattern.fullmatch(line) or continues_ours:
            ours.add(number)
            in_our_fold |= line.startswith("<details>")
        elif in_our_fold and line == "</details>":
            ours.add(number)
            in_our_fold = False
    return ours


def _in_lists_under(headings: re.Pattern[str], lines: Sequence[str]) -> set[int]:
    """The numbers of the lines from each such heading to the end of the first list below it."""
    found, is_under, has_items = set(), False, False
    for number, line in enumerate(map(str.rstrip, lines)):
        if line.startswith(("### ", "<details>")) and headings.fullmatch(line):
            is_under, has_items = True, False
        has_items |= line.startswith("- ")
        is_under &= bool(line) or not has_items
        if is_under:
            found.add(number)
    return found

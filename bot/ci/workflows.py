"""The names of the bot's workflows, and what can be told of a repository's own."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = ".github/workflows"
TEST = "bot-test.yml"
BUMP = "bot-bump.yml"
BISECT = "bot-bisect.yml"
TRIAGE = "bot-triage.yml"
RELEASE = "bot-release.yml"
#: They run on the default branch's commits, and say nothing about them.
CHORES = (BUMP, BISECT, TRIAGE, RELEASE, "bot-commands.yml")
#: It starts the tests and runs none. No configured job can have this name.
HELPER_JOB = "bot: prepare"

_TRIGGERS = re.compile(r"""^["']?on["']?[ \t]*:.*(?:\n(?:[ \t-].*)?$)*""", re.MULTILINE)
_NAME = re.compile(r"""^name[ \t]*:[ \t]*(?:"(.+)"|'(.+)'|(\S.*))""", re.MULTILINE)


def is_standard_runner(label: str) -> bool:
    """One of GitHub's own, which is thrown away after each job."""
    return bool(re.fullmatch(r"ubuntu-(latest|slim|\d\d\.04(-arm)?)", label))


def _code(content: bytes) -> str:
    return re.sub(r"(?m)(^|[ \t])#.*|\r", "", content.decode("utf-8-sig", "replace"))


def triggers_in(content: bytes) -> str:
    """The text of a workflow's `on` section, or "" if it has none."""
    found = _TRIGGERS.search(_code(content))
    return found[0] if found else ""


@dataclass(frozen=True)
class Workflow:
    file: str
    name: str
    triggers: str

    def runs_on(self, *events: str) -> bool:
        return all(re.search(rf"\b{event}\b", self.triggers) for event in events)


def workflows_in(root: Path) -> list[Workflow]:
    """All but the bot's chores."""
    found = []
    for path in sorted((root / FOLDER).glob("*")):
        if path.suffix in (".yml", ".yaml") and path.name not in CHORES and path.is_file():
            content = path.read_bytes()
            named = _NAME.search(_code(content))
            name = "".join(named.groups("")).strip() if named else f"{FOLDER}/{path.name}"
            found.append(Workflow(path.name, name, triggers_in(content)))
    return found

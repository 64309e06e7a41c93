"""ONNX's backend tests in the old version and the new, and which of a project's tests they are."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bot.repair.draft import listed
from bot.repair.outcomes import Outcomes, Test
from bot.repair.running import probe
from bot.text import plural
from pipelines.cache import cached_folder, digest
from pipelines.errors import UserError
from pipelines.jobs.runner import Subject

_SCRIPT = Path(__file__).with_name("list_tests.py")
DEVICE = re.compile(r"_(cpu|cuda)$")

#: By a test's name, its `operators` and a `digest` of what it computes.
Catalogue = dict[str, dict[str, Any]]


def catalogue(subject: Subject) -> Catalogue:
    """Empty where this version's tests cannot be listed."""

    def make(folder: Path) -> None:
        (folder / "tests.json").write_text(json.dumps(_ask(subject, None)))

    key = digest(subject.label, subject.revision, _SCRIPT.read_text())
    try:
        return json.loads((cached_folder("backend-tests", key, make) / "tests.json").read_text())
    except UserError:
        return {}


def write_node_tests(subject: Subject, folder: Path) -> int:
    """Writes one subfolder a test, and returns their number."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Name a new folder for the tests.")
    return _ask(subject, str(folder.absolute()))


def _ask(subject: Subject, folder: str | None) -> Any:
    if answer := probe(subject, _SCRIPT, folder):
        return answer
    raise UserError(
        f"The backend tests of {subject.label} cannot be listed. Check that it installs for the "
        "Python on your PATH, and that `import onnx.backend.test` works there."
    )


@dataclass
class Suite:
    old: Catalogue
    new: Catalogue

    def spelled(self, test: Test) -> str | None:
        """The upstream test that this is, with its device if the project's name has one."""
        words = re.findall(r"test_\w+", test.name.partition("::")[2])
        known = (word for word in words if self._knows(DEVICE.sub("", word)))
        return next(reversed(list(known)), None)

    def _knows(self, name: str) -> bool:
        return name in self.new or name in self.old

    def names(self, tests: Collection[Test]) -> set[str]:
        return {DEVICE.sub("", word) for word in map(self.spelled, tests) if word}

    @cached_property
    def added(self) -> set[str]:
        return self.new.keys() - self.old.keys()

    @cached_property
    def changed(self) -> set[str]:
        both = self.new.keys() & self.old.keys()
        return {name for name in both if self.old[name]["digest"] != self.new[name]["digest"]}

    def really_added(self, old: Outcomes) -> set[str]:
        """Less any test that may be one which passed before, under another name."""
        passed = {name: self.old[name] for name in self.names(old.passed) & self.old.keys()}
        digests = {test["digest"] for test in passed.values() if test["operators"]}
        vanished = [test["operators"] for name, test in passed.items() if name not in self.new]
        return {
            name
            for name in self.added
            if self.new[name]["digest"] not in digests
            and self.new[name]["operators"] not in vanished
        }

    def operator_of(self, name: str) -> str:
        """An expanded test is counted with the operator that it spells out."""
        plain = self.new.get(re.sub(r"_expanded(_ver\d+)?$", "", name)) or self.new[name]
        return "+".join(plain["operators"][:3]) or "whole models"

    def account(self, verb: str, names: set[str], passed: set[Test], failed: set[Test]) -> str:
        """A test that the project skips or never selects is counted as not run."""
        failing = self.names(failed)
        passing = self.names(passed) - failing
        ran = names & (passing | failing)
        by_operator: dict[str, list[bool]] = defaultdict(list)
        for name in ran:
            by_operator[self.operator_of(name)].append(name in passing)
        counts = (f"{op} {sum(seen)} of {len(seen)}" for op, seen in sorted(by_operator.items()))
        others = sorted(set(map(self.operator_of, names - ran)))
        sentences = [
            f"Upstream {verb} {plural(len(names), 'backend test')}.",
            f"Of those run here, these pass: {listed(counts, 30)}." * bool(ran),
            f"Not run: {len(names - ran):,}, of {listed(others, 10)}." * bool(others),
        ]
        return " ".join(filter(None, sentences))

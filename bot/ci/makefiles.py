"""The shell lines that make runs for a goal, as far as a plain Makefile shows them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from bot.ci.shell import UNKNOWN, Unreadable

_VARIABLE = re.compile(r"(?:export |override )?\s*([\w.]+)\s*([?+!]|::?)?=\s*(.*)")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?!=)([^=;#]*)(?:;(.*)|#.*)?")
_REFERENCE = re.compile(r"\$\$|\$[({](\w+)[)}]")
_MAX_DEPTH = 4


@dataclass
class _Rule:
    prerequisites: list[str] = field(default_factory=list)
    recipe: list[str] = field(default_factory=list)

    def add_line(self, line: str, beside: list[str]) -> None:
        """make takes the prerequisites written `beside` the recipe before any others."""
        self.prerequisites = [*beside, *(one for one in self.prerequisites if one not in beside)]
        self.recipe.append(line)


class Makefile:
    def __init__(self, text: str, overrides: Mapping[str, str]) -> None:
        """`overrides` are the variables of the command line."""
        self._variables, self._overrides = {"MAKE": "make"}, overrides
        self._rules: dict[str, _Rule] = {}
        self._includes_more = bool(re.search(r"^ *-?s?include ", text, re.MULTILINE))
        current: list[_Rule] = []
        prerequisites: list[str] = []
        for line in text.replace("\r\n", "\n").replace("\\\n", " ").split("\n"):
            if line.startswith("\t"):
                for rule in current:
                    rule.add_line(line, prerequisites)
            elif variable := _VARIABLE.fullmatch(line):
                self._assign(*variable.groups(""))
            elif written := _RULE.fullmatch(line):
                prerequisites = self._expand(written[2]).replace("|", " ").split()
                current = self._add(written[1], prerequisites, written[3])

    def lines_for(self, goals: list[str]) -> list[str]:
        """Prerequisites come first. With no goal, make takes the first."""
        first = [target for target in self._rules if not target.startswith(".")][:1]
        done: set[str] = set()
        lines: list[str] = []
        for goal in goals or self._variables.get(".DEFAULT_GOAL", "").split() or first:
            if goal not in self._rules:
                raise Unreadable(f"the Makefile does not show all that {goal} does")
            lines += self._lines(goal, done)
        return lines

    def _assign(self, name: str, operator: str, value: str) -> None:
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}"
        elif operator == "!" or name in self._variables:  # which one counts may be conditional
            value = UNKNOWN
        self._variables[name] = value

    def _add(self, targets: str, prerequisites: list[str], recipe: str | None) -> list[_Rule]:
        rules = [self._rules.setdefault(name, _Rule()) for name in self._expand(targets).split()]
        for rule in rules:
            rule.prerequisites += prerequisites
            if recipe:
                rule.add_line(recipe, prerequisites)
        return rules

    def _lines(self, target: str, done: set[str]) -> Iterator[str]:
        if target in done:
            return
        done.add(target)
        if target not in self._rules:  # a pattern rule may do anything for it
            yield UNKNOWN
            return
        rule = self._rules[target]
        for prerequisite in rule.prerequisites:
            yield from self._lines(prerequisite, done)
        if self._includes_more and (rule.prerequisites or not rule.recipe):
            yield UNKNOWN  # another file may add to it
        for line in rule.recipe:
            yield self._expand(line).lstrip("\t @+-")

    def _expand(self, text: str, depth: int = 0) -> str:
        def value(reference: re.Match[str]) -> str:
            name = reference[1]
            if name is None:
                return "$"
            written = self._overrides.get(name, self._variables.get(name, UNKNOWN))
            return self._expand(written, depth + 1)

        if depth > _MAX_DEPTH:
            raise Unreadable("the Makefile's variables nest too deeply")
        return _REFERENCE.sub(value, text)

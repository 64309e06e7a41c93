"""Reads a project's shell commands for what they install and test. It runs none of them."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import pairwise

from bot.events.project_jobs.recipe import UNKNOWN, Recipe
from bot.git.checkout import Tree
from bot.pins.reading import read_sources
from bot.pins.source import Source

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*)|//(.)/(.))?\})|\$\{[^}]*\}|\$\([^)]*\)")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_PREFIXES = {"if", "then", "else", "do", "time", "sudo", "env", "exec", "xvfb-run", "command"}
_PYTHON = re.compile(r"python[\d.]*|py|coverage")
_SYSTEM_INSTALLERS = {"apt", "apt-get", "conda", "mamba", "micromamba"}
#: They belong to the runner, or to one way of reporting.
_RUNNERS_OWN = re.compile(r"(?:UV|PIP|NOX|TOX|GITHUB|CODECOV|VIRTUAL)_\w+|PATH|CI|\w*TOKEN\w*")
_DEEPEST = 5


@dataclass
class Shell:
    """The state of one script: its variables and its folder."""

    tree: Tree
    recipe: Recipe
    #: What reads each tool's command, such as nox's, by the tool's name.
    tools: Mapping[str, Callable[[Shell, list[str]], None]]
    exported: dict[str, str] = field(default_factory=dict)
    local: dict[str, str] = field(default_factory=dict)
    folder: str = ""
    depth: int = 0
    #: For each open `if`: whether its current branch runs, and whether an earlier one did.
    branches: list[tuple[bool, bool]] = field(default_factory=list)

    def file(self, name: str) -> Source | None:
        return next(read_sources(self.tree, [self.path(name)]), None)

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, name))

    def child(self, variables: Mapping[str, str] | None = None) -> Shell:
        exported = {**self.exported, **(variables or {})}
        return replace(self, exported=exported, local={}, branches=[], depth=self.depth + 1)

    def read(self, script: str) -> None:
        for line in re.sub(r"\\ *\n", " ", script).split("\n") if self.depth < _DEEPEST else ():
            for words in _commands(_VARIABLE.sub(self._value, line)):
                self._branch(words)
                if all(runs for runs, _ in self.branches):
                    self.run(words)

    def _branch(self, words: list[str]) -> None:
        """Follows `if`. A test that cannot be worked out is taken to hold."""
        if words[:1] == ["if"]:
            self.branches.append((_may_hold(words), False))
        elif words[:1] in (["elif"], ["else"]) and self.branches:
            is_done = any(self.branches.pop())
            self.branches.append((not is_done and _may_hold(words), is_done))
        elif words[:1] == ["fi"] and self.branches:
            self.branches.pop()

    def _value(self, use: re.Match[str]) -> str:
        value = {**self.exported, **self.local}.get(use[1] or use[2], use[3])
        if value is None:
            return UNKNOWN
        return value.replace(use[4], use[5]) if use[4] else value

    def run(self, words: Sequence[str]) -> None:
        """Take in one simple command."""
        rest, settings = list(words), {}
        while rest and (rest[0] in _PREFIXES or _ASSIGNMENT.fullmatch(rest[0])):
            if assigned := _ASSIGNMENT.fullmatch(rest.pop(0)):
                settings[assigned[1]] = assigned[2]
        if not rest:
            self.local |= settings
        elif rest[0] == "export":
            self.exported |= {m[1]: m[2] for m in map(_ASSIGNMENT.fullmatch, rest[1:]) if m}
        elif rest[0] == "cd" and rest[1:]:
            self.folder = self.path(rest[1]).removeprefix(".") if rest[1] != "-" else ""
        elif self.depth < _DEEPEST:
            self.child(settings)._start(*rest)

    def _start(self, program: str, *arguments: str) -> None:
        if _PYTHON.fullmatch(program) and "-m" in arguments[:-1]:
            program, *rest = arguments[arguments.index("-m") + 1 :]
            return self._start(program, *rest)
        if program in ("pip", "pip3") and "install" in arguments:
            self.install(arguments[arguments.index("install") + 1 :])
        elif program in ("pytest", "py.test", "unittest"):
            self.test(_as_pytest(arguments) if program == "unittest" else arguments)
        elif program in self.tools:
            self.tools[program](self, list(arguments))
        elif program in _SYSTEM_INSTALLERS and {"install", "create", "env"} & set(arguments):
            shown = " ".join([program, *arguments]).replace(UNKNOWN, "...")[:120]
            self.recipe.doubts.append(f"`{shown}` was not carried over")
        elif program in ("bash", "sh", "source", ".") and arguments:
            self._script(*arguments)
        elif program.endswith(".sh"):
            self._script(program, *arguments)
        return None

    def _script(self, name: str, *arguments: str) -> None:
        if source := self.file(name):
            self.local = {str(index): word for index, word in enumerate(arguments, 1)}
            self.read(source.code)

    def install(self, arguments: Sequence[str]) -> None:
        """Paths become relative to the project's root."""
        before = ("", *arguments)
        self.recipe.install(
            [
                self._from_root(word) if word.startswith(".") or previous in ("-r", "-c") else word
                for previous, word in zip(before, arguments, strict=False)
            ]
        )

    def _from_root(self, word: str) -> str:
        name, bracket, extras = word.partition("[")
        path = self.path(name)
        is_project = word.startswith(".") and path != "." and path not in self.tree.entries
        return f"{'./' if is_project else ''}{path}{bracket}{extras}"

    def test(self, arguments: Sequence[str]) -> None:
        own = {name: v for name, v in self.exported.items() if not _RUNNERS_OWN.fullmatch(name)}
        self.recipe.test(arguments, own, self.folder)


def _commands(line: str) -> Iterator[list[str]]:
    """The simple commands of one line, without their redirections."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        for word in [*lexer, ";"]:
            if word and not word.strip(";&|()"):
                redirections = (n for n, each in enumerate(words) if re.match(r"\d?>", each))
                yield words[: next(redirections, len(words))]
                words = []
            else:
                words.append(word)
    except ValueError:  # a quote that goes on to the next line
        return


def _may_hold(words: list[str]) -> bool:
    match words[1:]:
        case ["[" | "[[", left, "=" | "==" | "!=" as sign, right, _] if UNKNOWN not in left + right:
            return fnmatchcase(left, right) != (sign == "!=")
        case ["[" | "[[", "-z" | "-n" as sign, value, _] if UNKNOWN not in value:
            return bool(value) == (sign == "-n")
    return True


def _as_pytest(arguments: Sequence[str]) -> list[str]:
    """pytest runs unittest's tests too, and writes a report of them."""
    places = (word for word in arguments if not word.startswith("-") and word != "discover")
    return [word for word in places if "*" not in word and "." not in word.strip("./")][:1]


def values_of(arguments: Sequence[str], *options: str) -> list[str]:
    """The value of each use of these options, written `-e x` or `-e=x`."""
    words = [part for word in arguments for part in _split_option(word)]
    return [value for option, value in pairwise(words) if option in options]


def _split_option(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("-") else [word]


def command_in(arguments: Sequence[str], valued: Sequence[str]) -> list[str]:
    """What follows a runner's own options, some of which take a value."""
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        del rest[: 2 if rest[0] in valued else 1]
    return rest

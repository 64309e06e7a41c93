"""Splits a shell script into the programs that it starts. It runs nothing."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

#: Stands for text that only running the script would give.
UNKNOWN = "$UNKNOWN"

_OPERATORS = "();<>|&\n"
_SUBSTITUTION = re.compile(r"\$\{\{.*?\}\}|\$\(\([^()]*\)\)|\$\([^()]*\)|`[^`]*`", re.DOTALL)
_COMMENT = re.compile(r"""('[^']*'|"(?:[^"\\]|\\.)*")|(?:^|(?<=\s))#.*""", re.MULTILINE)
_ASSIGNMENT = re.compile(r"\w+=")
_KEYWORDS = ("if", "then", "elif", "else", "fi", "do", "!", "{", "}")
_LOOPS = ("for", "while", "until")
#: Programs that start the command after their own options, by the word that must follow them.
_LAUNCHERS = {
    **dict.fromkeys(("time", "env", "sudo", "exec", "nice", "timeout", "xvfb-run"), ""),
    **dict.fromkeys(("uv", "poetry", "pdm", "pipenv", "pixi", "hatch", "pipx", "coverage"), "run"),
    **dict.fromkeys(("conda", "mamba", "micromamba"), "run"),
    "uvx": "",
    "python": "",
}
_OPTIONS_WITH_VALUE = (
    *("--with", "--extra", "--group", "--python", "--package", "--environment", "--name"),
    *("--source", "--rcfile", "-n", "-e", "-W", "-X"),
)


class Unreadable(Exception):
    """What the script does cannot be told from its text. The message says why."""


@dataclass(frozen=True)
class Command:
    """A program and its arguments, less redirections and whatever only launches it."""

    words: tuple[str, ...]
    in_loop: bool = False

    @property
    def program(self) -> str:
        return _program(self.words[0])


def commands_in(script: str) -> Iterator[Command]:
    """In the order written, whatever operators and conditions join them."""
    loops = 0
    for words in _simple_commands(script):
        while words and words[0] in _KEYWORDS:
            words = words[1:]
        if words and words[0] in (*_LOOPS, "done"):
            loops += -1 if words[0] == "done" else 1
        elif started := _started(words):
            yield Command(tuple(started), in_loop=loops > 0)


def _simple_commands(script: str) -> Iterator[list[str]]:
    words: list[str] = []
    tokens = iter(_tokens(script))
    for token in tokens:
        if not token or token.strip(_OPERATORS):
            words.append(token)
        elif "()" in token:
            raise Unreadable("it defines a function")
        elif "<" in token or ">" in token:
            next(tokens, None)
            words = words[:-1] if words[-1:] in (["1"], ["2"]) else words
        else:
            yield words
            words = []
    yield words


def _tokens(script: str) -> list[str]:
    text = _COMMENT.sub(r"\1", script.replace("\r\n", "\n")).replace("\\\n", " ")
    for _ in range(3):  # substitutions nest
        text = _SUBSTITUTION.sub(UNKNOWN, text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        return list(lexer)
    except ValueError as error:
        raise Unreadable("its quotes do not pair up") from error


def _started(words: list[str]) -> list[str]:
    """The command that is left once variables and launchers are taken off its front."""
    while words and _ASSIGNMENT.match(words[0]):
        if not words[1:]:
            return [UNKNOWN] if UNKNOWN in words[0] else []
        words = words[1:]
    subcommand = _LAUNCHERS.get(_program(words[0])) if words else None
    if subcommand is None or (subcommand and words[1:2] != [subcommand]) or "-c" in words[:3]:
        return words
    rest = words[2:] if subcommand else words[1:]
    while rest and re.match(r"-|[\d.]+[smh]?$", rest[0]):
        rest = rest[2:] if rest[0] in _OPTIONS_WITH_VALUE else rest[1:]
    return _started(rest) or words


def _program(word: str) -> str:
    name = PurePosixPath(word).name.removesuffix(".exe")
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", name)

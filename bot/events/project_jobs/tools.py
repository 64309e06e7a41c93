"""Reads what uv, Poetry, pixi, nox, tox and make would install and run for a command."""

from __future__ import annotations

import ast
import configparser
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from bot.events.project_jobs.recipe import UNKNOWN
from bot.events.project_jobs.shell import Shell, command_in, values_of
from bot.pins import manifests
from bot.pins.documents import Node
from bot.pins.python_source import PythonSource

_UV_VALUED = ("--with", "--extra", "--group", "--python", "-p", "--only-group", "--resolution")
_PIXI_VALUED = ("-e", "--environment", "--manifest-path")
_NOT_FOR_TESTS = re.compile(r"lint|docs?|build|format|typ(?:e|ing)")
_ON_PYPI = {"pytorch": "torch", "pytorch-cpu": "torch", "matplotlib-base": "matplotlib"}
_CONDAS_OWN = {"pip", "make", "cmake", "pandoc", "compilers", "python-build"}


def _pyproject(shell: Shell) -> Node:
    source = shell.file("pyproject.toml")
    return source.document if source else Node("table")


def project_with(extras: list[str]) -> str:
    return f".[{','.join(extras)}]" if extras else "."


def uv(shell: Shell, arguments: list[str]) -> None:
    if arguments[:1] == ["pip"]:
        shell.run(arguments)
    elif arguments[:1] in (["sync"], ["run"]):
        command = command_in(arguments[1:], _UV_VALUED)
        options, table = arguments[: len(arguments) - len(command)], _pyproject(shell)
        extras, groups = values_of(options, "--extra"), values_of(options, "--group")
        if "--all-extras" in options:
            extras = [each.name for each in table.get("project", "optional-dependencies").children]
        known = [each.name for each in table.get("dependency-groups").children]
        groups += [name for name in known if name == "dev" or "--all-groups" in options]
        wanted = [part for name in dict.fromkeys(groups) for part in ("--group", name)]
        shell.install([project_with(extras), *wanted, *values_of(options, "--with")])
        shell.run(command)


def poetry(shell: Shell, arguments: list[str]) -> None:
    """Poetry, PDM and Pipenv. pip cannot read their groups, so those are written out."""
    if arguments[:1] == ["run"]:
        shell.run(arguments[1:])
    elif arguments[:1] in (["install"], ["sync"]) and (source := shell.file("pyproject.toml")):
        extras = " ".join(values_of(arguments, "-E", "--extras")).split()
        declared = manifests.declared_in(source)
        tested = [each for each in declared if re.search(r"dev|test", each.group)]
        shell.install([project_with(extras), *(each.requirement for each in tested)])


def pixi(shell: Shell, arguments: list[str]) -> None:
    source = shell.file("pixi.toml") or shell.file("pyproject.toml")
    if arguments[:1] != ["run"] or source is None:
        return
    root = source.document if source.name == "pixi.toml" else source.document.get("tool", "pixi")
    command = command_in(arguments[1:], _PIXI_VALUED)
    listed = root.get("environments", [*values_of(arguments, *_PIXI_VALUED[:2]), "default"][0])
    features = [each.text for each in listed.values or listed.get("features").values]
    groups = {"", *(name for name in features if not _NOT_FOR_TESTS.fullmatch(name))}
    ranges = [r for r in manifests.declared_in(source) if r.group in groups]
    named = (_ON_PYPI.get(r.name, r.requirement) for r in ranges if r.name not in _CONDAS_OWN)
    shell.install(list(dict.fromkeys(named)))
    shell.recipe.doubts.append("pixi's conda packages are installed with pip, under the same names")
    owners = [root, *(root.get("feature", name) for name in features)]
    tasks = (owner.get("tasks", *command[:1]) for owner in owners)
    task = next((each for each in tasks if each.text or each.get("cmd").text), None)
    if task:
        variables = {each.name: each.text for each in task.get("env").children}
        shell.child(variables).read(
            f"{task.text or task.get('cmd').text} {shlex.join(command[1:])}"
        )
    else:
        shell.run(command)


def nox(shell: Shell, arguments: list[str]) -> None:
    source = shell.file("noxfile.py")
    if source is None:
        return
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    wanted = {re.sub(r"\(.*|-3\..*", "", word) for word in own if not word.startswith("-")}
    python, passed = PythonSource(source), arguments[len(own) + 1 :]
    for session in python.module.body:
        if isinstance(session, ast.FunctionDef) and _is_chosen(session, wanted):
            for method, words in _session_calls(python, session, passed):
                shell.run(["pip", "install", *words] if method == "install" else words)


def _is_chosen(session: ast.FunctionDef, wanted: set[str]) -> bool:
    """By its name or a tag. With neither asked for, the plain test session."""
    decorators = [each for each in session.decorator_list if "session" in ast.unparse(each)]
    strings = (node for each in decorators for node in ast.walk(each))
    names = {session.name, *(node.value for node in strings if isinstance(node, ast.Constant))}
    return bool(decorators and names & (wanted or {"test", "tests", "pytest", "unit"}))


def _session_calls(
    python: PythonSource, session: ast.FunctionDef, passed: list[str]
) -> Iterator[tuple[str, list[str]]]:
    calls = (node for node in ast.walk(session) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda call: call.lineno):
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("install", "run"):
            yield call.func.attr, [w for each in call.args for w in _words(python, each, passed)]


def _words(python: PythonSource, node: ast.expr, passed: list[str]) -> list[str]:
    match node:
        case ast.Starred(value) if "posargs" in ast.unparse(value):
            return passed
        case ast.Starred(value):
            return [_string(python, item) for item in python.items(value)]
    return [_string(python, node)]


def _string(python: PythonSource, node: ast.expr) -> str:
    value = python.value_of(node)
    return str(value.value) if isinstance(value, ast.Constant) else UNKNOWN


def tox(shell: Shell, arguments: list[str]) -> None:
    source, parser = shell.file("tox.ini"), configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(source.plain.lstrip() if source else "")
    name = [*values_of(arguments, "-e"), ""][0].partition(",")[0]

    def lines(key: str) -> list[str]:
        text = parser.get(f"testenv:{name}", key, fallback=parser.get("testenv", key, fallback=""))
        text = re.sub(r"\{posargs:?([^}]*)\}", r"\1", text.replace("{envpython}", "python"))
        text = re.sub(r"\{tox_?(?:inidir|root)\}/?", "./", text).replace("\\\n", " ")
        return list(_for_factors(text, set(name.split("-"))))

    extras = re.findall(r"[\w.-]+", " ".join(lines("extras")))
    deps = [word for line in lines("deps") for word in _tox_requirement(line)]
    groups = [part for group in lines("dependency_groups") for part in ("--group", group)]
    if commands := lines("commands"):
        shell.install([*deps, *groups, project_with(extras)])
        settings = (line.partition("=") for line in lines("setenv") + lines("set_env"))
        variables = {key.strip(): value.strip() for key, _, value in settings if "{" not in value}
        shell.child(variables).read(re.sub(r"\{[^}]*\}", UNKNOWN, "\n".join(commands)))


def _for_factors(text: str, factors: set[str]) -> Iterator[str]:
    for line in filter(None, (row.partition(" #")[0].strip() for row in text.splitlines())):
        conditional = re.match(r"([\w.!{},-]+): +(.*)", line)
        if not conditional:
            yield line
        elif any(set(choice.split("-")) <= factors for choice in conditional[1].split(",")):
            yield conditional[2]


def _tox_requirement(line: str) -> list[str]:
    option = re.match(r"(-[rc]) *(.*)", line)
    return [option[1], option[2]] if option else [UNKNOWN if "{" in line else line]


def make(shell: Shell, arguments: list[str]) -> None:
    source = shell.file("Makefile")
    for target in (word for word in arguments if re.fullmatch(r"\w[\w.-]*", word)):
        rule = rf"(?m)^{re.escape(target)} *:.*\n((?:\t.*\n?)+)"
        if source and (found := re.search(rule, source.code)):
            commands = re.sub(r"(?m)^\t[@-]*", "", found[1]).replace("$(PYTHON)", "python")
            shell.child().read(commands)


TOOLS = {
    "uv": uv,
    **dict.fromkeys(("poetry", "pdm", "pipenv"), poetry),
    "pixi": pixi,
    "nox": nox,
    "tox": tox,
    "make": make,
}

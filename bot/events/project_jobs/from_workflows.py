"""The recipes that a project's GitHub Actions jobs follow on Linux."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import Any

from bot.ci.workflows import (
    WorkflowJob,
    WorkflowStep,
    is_workflow_path,
    parse_action,
    parse_workflow,
)
from bot.events.project_jobs.recipe import UNKNOWN, Recipe
from bot.events.project_jobs.shell import Shell
from bot.events.project_jobs.tools import TOOLS
from bot.git.checkout import Tree

_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
_COMPARISON = re.compile(r"([\w.-]+) *([=!]=) *'?([^']*)'?")
_OTHER_MACHINE = re.compile(r"windows|macos|self-hosted|gpu|cuda|\barm\b|aws", re.IGNORECASE)
_UNUSUAL_ROW = re.compile(r"weekly|nightly|\b(?:min|old|dev|git|pre|np1x)\b|onnx<", re.IGNORECASE)
_MOST_ROWS = 64

Values = dict[str, str]


def recipes(tree: Tree, python: str) -> Iterator[Recipe]:
    """One for each job that tests pull requests or pushes."""
    paths = [path for path in tree.entries if is_workflow_path(path) and "/bot" not in path]
    for path, content in tree.read(paths).items():
        workflow = parse_workflow(path.rpartition("/")[2], content)
        if workflow.runs_on("pull_request") or workflow.runs_on("push"):
            for job in workflow.jobs.values():
                recipe = _recipe(tree, f"the job {job.id} of {path}", job, python)
                if recipe and recipe.tests:
                    yield recipe


def _recipe(tree: Tree, origin: str, job: WorkflowJob, python: str) -> Recipe | None:
    """What its likeliest row does, with the tests that only other rows run."""
    rows = [
        row for row in _rows(job.matrix) if not _OTHER_MACHINE.search(_filled(job.runs_on, row))
    ]
    if not rows or "label" in job.condition:
        return None
    first, *others = sorted(rows, key=lambda row: _rank(row, python), reverse=True)
    recipe = _followed(tree, origin, job, first)
    is_split = any("pytest" in step.run and "matrix." in step.run for step in job.steps)
    for row in others if is_split else ():
        known = [test.paths for test in recipe.tests]
        more = _followed(tree, origin, job, row).tests
        recipe.tests += [test for test in more if test.paths not in known]
    return recipe


def _followed(tree: Tree, origin: str, job: WorkflowJob, row: Values) -> Recipe:
    shell = Shell(tree, Recipe(origin), TOOLS)
    _follow(shell, job.steps, {**row, "runner.os": "Linux"})
    return shell.recipe


def _rank(row: Values, python: str) -> tuple[bool, list[int], int]:
    """An ordinary row first, then the newest ONNX, then the Python that the bot will use."""
    ours = " ".join(v for key, v in row.items() if re.search(r"\bonnx(?![a-z])", key))
    is_open = ">" in ours or "latest" in ours
    version = [999] if is_open else [int(part) for part in re.findall(r"\d+", ours)]
    usual = sum(value in (python, "default", "latest") for value in row.values())
    return not _UNUSUAL_ROW.search(" ".join(row.values())), version, usual


def _rows(matrix: Any) -> list[Values]:
    """The matrix's rows, with `include` applied as GitHub applies it."""
    table = matrix if isinstance(matrix, dict) else {}
    lists = {key: values for key, values in table.items() if isinstance(values, list)}
    included, excluded = (_tables(lists.pop(key, [])) for key in ("include", "exclude"))
    combinations = islice(product(*lists.values()), _MOST_ROWS) if lists else ()
    rows = [dict(zip(lists, values, strict=True)) for values in combinations]
    rows = [row for row in rows if not any(_has(row, each) for each in excluded)]
    crossed = list(rows)
    for extra in included:
        fitting = [row for row in crossed if _has(row, {k: extra[k] for k in extra if k in lists})]
        for row in fitting:
            row.update(extra)
        rows += [] if fitting else [extra]
    return [_flat("matrix", row) for row in rows] or [{}]


def _tables(items: list[Any]) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)]


def _has(row: Mapping[str, Any], part: Mapping[str, Any]) -> bool:
    return all(row.get(key) == value for key, value in part.items())


def _flat(prefix: str, table: Mapping[str, Any]) -> Values:
    values = {f"{prefix}.{key}": value for key, value in table.items() if isinstance(value, str)}
    for key, value in table.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            values |= _flat(f"{prefix}.{key}", value)
    return values


def _filled(text: str, values: Values) -> str:
    def value_of(use: re.Match[str]) -> str:
        is_unset = re.fullmatch(r"(?:matrix|inputs)\.[\w.-]+", use[1]) and values
        return values.get(use[1], "" if is_unset else UNKNOWN)

    return _EXPRESSION.sub(value_of, text)


def _may_hold(condition: str, values: Values) -> bool:
    """False only where a comparison of known values rules the step out."""
    for part in [] if "||" in condition else condition.strip("${} ").split("&&"):
        compared = _COMPARISON.fullmatch(part.strip())
        if compared and (compared[1] in values or compared[1].startswith(("matrix.", "inputs."))):
            is_equal = values.get(compared[1], "").lower() == compared[3].lower()
            if is_equal != (compared[2] == "=="):
                return False
    return True


def _follow(shell: Shell, steps: Sequence[WorkflowStep], values: Values) -> None:
    for step in steps:
        if not _may_hold(step.condition, values):
            continue
        variables = {name: _filled(text, values) for name, text in step.env.items()}
        known, inner = values | _flat("env", variables), shell.child(variables)
        if step.run:
            inner.folder = inner.path(_filled(step.directory, known)).removeprefix(".")
            inner.read(_filled(step.run, known))
        elif step.uses.startswith("./") and shell.depth < 2:
            _follow_action(inner, step, known)


def _follow_action(shell: Shell, step: WorkflowStep, values: Values) -> None:
    source = shell.file(f"{step.uses}/action.yml") or shell.file(f"{step.uses}/action.yaml")
    if source:
        defaults, steps = parse_action(source.text.encode(errors="replace"))
        inputs = _flat("inputs", {**defaults, **step.inputs})
        filled = {name: _filled(text, values) for name, text in inputs.items()}
        _follow(shell, steps, {**filled, "runner.os": "Linux"})

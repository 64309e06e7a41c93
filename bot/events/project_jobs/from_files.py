"""The recipe of a project whose workflows run no tests that the bot can read."""

from __future__ import annotations

import re

from bot.events.project_jobs.recipe import Recipe
from bot.events.project_jobs.shell import Shell
from bot.events.project_jobs.tools import TOOLS, project_with
from bot.git.checkout import Tree
from bot.pins.manifests import declared_in

_REQUIREMENTS = re.compile(
    r"(tests?/)?((dev|test|tests)[-_])?requirements([-_/](base|dev|test|tests|testing))?\.txt"
)
_TEST_GROUPS = ("test", "tests", "testing", "dev")
_RUNNERS = {"noxfile.py": "nox", "tox.ini": "tox", "pixi.toml": "pixi run test"}


def recipe(tree: Tree) -> Recipe:
    """From its nox, tox or pixi file, or else from its metadata, in which case it has no tests."""
    for path, command in _RUNNERS.items():
        shell = Shell(tree, Recipe(path), TOOLS)
        if path in tree.entries:
            shell.read(command)
        if shell.recipe.tests:
            return shell.recipe
    shell = Shell(tree, Recipe("the project's requirements"), TOOLS)
    listed = [path for path in tree.entries if _REQUIREMENTS.fullmatch(path)]
    shell.install([*(part for path in listed for part in ("-r", path)), *_project(shell)])
    return shell.recipe


def _project(shell: Shell) -> list[str]:
    """The project itself, with its extra and its dependency group for tests."""
    sources = list(filter(None, map(shell.file, ("pyproject.toml", "setup.cfg", "setup.py"))))
    if not sources:
        return []
    table = sources[0].document
    groups = [each.name for each in table.get("dependency-groups").children]
    extras = {each.name for each in table.get("project", "optional-dependencies").children}
    extras |= {r.group for s in sources if s.name != "pyproject.toml" for r in declared_in(s)}
    is_package = sources[-1].name == "setup.py" or any(
        table.get(key).children for key in ("project", "build-system")
    )
    wanted = [project_with([name for name in _TEST_GROUPS if name in extras][:1])] * is_package
    return wanted + next((["--group", name] for name in _TEST_GROUPS if name in groups), [])

"""Writes the config and the workflows, and works out what is left to do by hand."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bot.ci import workflows
from bot.config import CONFIG_PATH, Config
from bot.events import survey
from bot.git.checkout import Checkout
from bot.github import GitHub, GitHubError
from bot.pins import find_pins
from bot.text import one_line
from pipelines.errors import UserError
from pipelines.progress import note

_INSTALL = ".github/actions/bot-install/action.yml"
_REQUIREMENTS = ".github/actions/bot-requirements/action.yml"
_TEST_WORKFLOW = "Bot test"
_LISTED_PINS = 10


@dataclass(frozen=True)
class Choices:
    """None is found by looking."""

    python: str
    source: str | None = None
    setup: str | None = None


@dataclass
class Scaffold:
    written: list[str] = field(default_factory=list)
    #: They were there, just as they would be written.
    unchanged: list[str] = field(default_factory=list)
    #: They were there, and differ.
    kept: list[str] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)


def scaffold(
    checkout: Checkout, config: Config, github: GitHub | None, choices: Choices
) -> Scaffold:
    result, tree, root = Scaffold(), checkout.tree(), checkout.root
    for name in config.dependency or ["onnx"]:
        try:
            found = find_pins(tree, config.dependency_named(name))
            result.pins += [one_line(f"{pin.place}: {pin.value}") for pin in found]
        except UserError as error:
            result.to_do.append(str(error))
    try:
        branch = github.default_branch if github else survey.default_branch(checkout)
        settings = github.settings() if github else {}
    except GitHubError as error:
        note(f"warning: the repository's settings were not checked. {error}")
        branch, settings = survey.default_branch(checkout), {}
    source = survey.own_source(root) if choices.source is None else choices.source
    setup = choices.setup or survey.setup_command(tree)
    tests = (
        w for w in workflows.workflows_in(root) if w.runs_on("pull_request") or w.runs_on("push")
    )
    watched = list(dict.fromkeys([_TEST_WORKFLOW, *(workflow.name for workflow in tests)]))
    files = _render(
        source=source,
        python=choices.python,
        setup=setup,
        branch=_literal(branch),
        watched=list(map(_literal, watched)),
        pins=result.pins[:_LISTED_PINS],
        has_tests=survey.has_tests(tree),
    )
    _write(root, files, result)

    if _INSTALL in result.written:
        result.to_do += _about_source(source)
    if _REQUIREMENTS in result.written and not choices.setup:
        result.to_do.append(
            f"Check that `{setup}` installs what your tests need ({_REQUIREMENTS}), and check the "
            f"jobs in {CONFIG_PATH}. `bot test` runs them here."
        )
    result.to_do += _unwatched(root, watched)
    _check_settings(config, settings, result)
    if result.written:
        result.to_do.append(
            f"Commit .github and push it to {branch}. The first update comes within a day, or now "
            'if you run "Bot bump" on the Actions page.'
        )
    return result


def _literal(name: str) -> str:
    """GitHub reads the names of branches and workflows in a trigger as patterns."""
    return re.sub(r"[*?+!\[\]\\]", r"\\\g<0>", name)


def _render(**values: object) -> dict[str, str]:
    import jinja2

    # Jinja's usual braces are those of GitHub's expressions.
    environment = jinja2.Environment(
        "<%", "%>", "<<", ">>", "<#", "#>",
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )  # fmt: skip
    environment.filters["yaml"] = lambda value: json.dumps(value, ensure_ascii=False)
    values |= {"test_workflow": _TEST_WORKFLOW, "helper_job": workflows.HELPER_JOB}
    names = environment.list_templates(extensions=["toml", "yml"])
    return {f".github/{name}": environment.get_template(name).render(values) for name in names}


def _write(root: Path, files: dict[str, str], result: Scaffold) -> None:
    for name, text in files.items():
        path = root / name
        if os.path.lexists(path):
            same = path.is_file() and _text_of(path) == text
            (result.unchanged if same else result.kept).append(name)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        # Half a file would be kept by every later run.
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(text.encode())
        partial.rename(path)
        result.written.append(name)


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _about_source(source: str) -> Iterator[str]:
    if not source:
        yield (
            f"Set `source` in {_INSTALL} to where runners can get the bot, such as "
            "git+https://HOST/OWNER/onnx-sync-bot@COMMIT. This copy came from no such place, and "
            "no workflow works until then."
        )
    elif "://" in source:
        yield f"Check that anyone can fetch {source}: the workflows install the bot from there."


def _unwatched(root: Path, watched: list[str]) -> Iterator[str]:
    path = root / workflows.FOLDER / workflows.TRIAGE
    triage = workflows.parse_workflow(path.name, path.read_bytes() if path.is_file() else b"")
    patterns = triage.triggers.get("workflow_run", {}).get("workflows", [])
    listed = {pattern.replace("\\", "") for pattern in patterns}
    if missing := [name for name in watched if name not in listed]:
        yield (
            f"Add {', '.join(map(json.dumps, missing))} to `workflows` in {workflows.TRIAGE} and "
            f"{workflows.RELEASE}, so that the bot hears when they finish."
        )


def _check_settings(config: Config, settings: dict[str, bool], result: Scaffold) -> None:
    """A setting that GitHub did not tell is absent, and stays on the list."""
    if settings.get("has_app_id") and settings.get("has_app_key"):
        result.checked.append("The App's client id and private key are set.")
    else:
        if settings.get("actions_may_open_pulls"):
            result.checked.append("GitHub Actions may open pull requests.")
        else:
            result.to_do.append(
                'Under Settings > Actions > General, turn on "Allow GitHub Actions to create and '
                'approve pull requests". With an App, skip this.'
            )
        result.to_do.append(
            "Recommended: install a GitHub App that can write actions, commit statuses, contents, "
            "issues, pull requests and workflows, and read checks. Set the variable "
            "BOT_APP_CLIENT_ID and the secret BOT_APP_PRIVATE_KEY. Without it, the tests of each "
            "update wait until someone approves them."
        )
    labels = [*config.actions.linux_runner, *config.actions.cuda_runner]
    if settings.get("forks_need_approval"):
        result.checked.append("Workflows from forks wait for approval.")
    elif not all(map(workflows.is_standard_runner, labels)):
        result.to_do.append(
            'Under Settings > Actions > General, choose "Require approval for all external '
            'contributors". A fork can edit workflows, so only that keeps it off your own runners.'
        )

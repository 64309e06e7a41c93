"""`bot init`: write the config and workflows for this repository."""

from __future__ import annotations

import re
import textwrap
from dataclasses import asdict

import click

from bot.cli.common import emit, json_option
from bot.config import load_config
from bot.events.scaffold import Choices, Scaffold, scaffold
from bot.git.checkout import Checkout
from bot.github import connect, has_token, locate


@click.command()
@click.option(
    "--install",
    "source",
    metavar="SOURCE",
    help="Where workflows get the bot: git+URL@COMMIT, a wheel's URL, or a path in this "
    "repository. Default: where this copy came from.",
)
@click.option(
    "--setup",
    metavar="COMMAND",
    help="What installs the project's requirements. Default: taken from its CI or its files.",
)
@click.option(
    "--python",
    metavar="X.Y",
    help="The Python that workflows use. Default: this one, if the project supports it.",
)
@click.option(
    "--release", is_flag=True, help="Also write the workflow for releases and viable/strict."
)
@click.option("--no-check", is_flag=True, help="Do not try whether the jobs collect any tests.")
@json_option
def init(
    source: str | None, setup: str | None, python: str | None, release: bool, no_check: bool
) -> None:
    """Write .github/bot.toml and the bot's workflows, and list what is left to do by hand.

    It overwrites nothing, so run it again at any time as a health check. With a GitHub token, it
    also checks the repository's settings and rules.
    """
    if python and not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)(\.\d+)?", python):
        raise click.BadParameter("give 3.11 or newer, such as 3.12.", param_hint="--python")
    if source and re.match(r"(git\+)?https?://[^/]*@", source):
        raise click.BadParameter(
            "it holds a user name or password, and would be committed.", param_hint="--install"
        )
    checkout = Checkout.here()
    github = connect(checkout) if has_token() and locate(checkout) else None
    choices = Choices(python, source, setup, release, check_jobs=not no_check)
    result = scaffold(checkout, load_config(checkout.root), github, choices)
    emit(lambda: asdict(result), lambda: _text(result))


def _text(result: Scaffold) -> str:
    wrap = textwrap.TextWrapper(
        88, subsequent_indent=" " * 5, break_long_words=False, break_on_hyphens=False
    )
    sections = {
        "Pins": result.pins,
        "Wrote": result.written,
        "Already there": result.unchanged,
        "Kept as you have it (to get the bot's version, delete it and run again)": result.kept,
        "Checked": result.checked,
        "Left to do": [wrap.fill(f"{n}. {step}") for n, step in enumerate(result.to_do, 1)],
    }
    return "\n\n".join(
        "\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines
    )

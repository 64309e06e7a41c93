"""`bot init`: write the config and workflows for this repository."""

from __future__ import annotations

import re
import sys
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
    help="What installs the project's requirements. Default: a guess from its files.",
)
@click.option(
    "--python",
    metavar="X.Y",
    default="{}.{}".format(*sys.version_info),
    show_default=True,
    help="The Python that workflows use.",
)
@json_option
def init(source: str | None, setup: str | None, python: str) -> None:
    """Write .github/bot.toml and the bot's workflows, and list what is left to do by hand.

    It overwrites nothing. With a GitHub token, it also checks the repository's settings.
    """
    if not re.fullmatch(r"3\.(1[1-9]|[2-9]\d)(\.\d+)?", python):
        raise click.BadParameter("give 3.11 or newer, such as 3.12.", param_hint="--python")
    if source and re.match(r"(git\+)?https?://[^/]*@", source):
        raise click.BadParameter(
            "it holds a user name or password, and would be committed.", param_hint="--install"
        )
    checkout = Checkout.here()
    github = connect(checkout) if has_token() and locate(checkout) else None
    result = scaffold(checkout, load_config(checkout.root), github, Choices(python, source, setup))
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

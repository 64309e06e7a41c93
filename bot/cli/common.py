"""What every subcommand shares: `--json`, printing and finding the config."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import click

from bot.config import Config, load_config
from bot.render.screen import Row, plain, show_on_terminal
from pipelines.progress import is_terminal, printable, printable_json

_PIECE = 1 << 20


def _remember(ctx: click.Context, option: click.Parameter, value: bool) -> None:
    ctx.meta[str(option.name)] = ctx.meta.get(str(option.name)) or value


_flag = partial(click.option, is_flag=True, is_eager=True, expose_value=False, callback=_remember)
json_option = _flag("--json", help="Print one JSON object on stdout.")
verbose_option = _flag("-v", "--verbose", help="Print every detail, not just one screen.")


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get("verbose"))


def upstream_option() -> list[str]:
    """The running command's `--upstream`, for the commands that it advises."""
    from pipelines.secrets import without_credentials

    given = click.get_current_context().params.get("upstream")
    return ["--upstream", without_credentials(given)] if given else []


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write it as I/N, with I from 1 to N, such as 2/4.")
    return int(match[1]), int(match[2])


shard_option = click.option(
    "--shard", metavar="I/N", callback=_parse_shard, help="Run the I-th of N shares of the tests."
)


def emit(data: Callable[[], Mapping[str, object]], text: Callable[[], str | list[Row]]) -> None:
    """Print the command's answer, rendering only the form that was asked for."""
    if click.get_current_context().meta.get("json"):
        answer = printable_json(data())
        for start in range(0, len(answer), _PIECE):  # writing it whole would copy it twice
            click.echo(answer[start : start + _PIECE], nl=False)
        click.echo()
    elif isinstance(shown := text(), str):
        click.echo(printable(shown))
    elif is_terminal(sys.stdout):
        show_on_terminal(shown)
    else:
        click.echo(plain(shown))


def exit_for(verdict: str) -> None:
    click.get_current_context().exit(0 if verdict == "pass" else 1)


def nearest_config() -> Config:
    """The enclosing repository's settings, for commands that also work outside one."""
    here = Path.cwd()
    return load_config(next((p for p in (here, *here.parents) if (p / ".git").exists()), here))

"""The `bot` command. Each subcommand's module is imported only when it runs."""

from __future__ import annotations

import atexit
import errno
import functools
import gc
import importlib
import io
import os
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from pipelines.errors import UserError
from pipelines.progress import note, printable_json

#: name: (module in this package, click command in it, summary)
COMMANDS = {
    "bump-onnx": ("bump", "bump_onnx", "Move the ONNX pin, test it and open the pull request."),
    "bump": ("bump", "bump", "Do the same for another configured dependency."),
    "fix": ("fix", "fix", "Repair what a new ONNX breaks, in the working tree."),
    "changes": ("changes", "changes", "Show what changed upstream, and what it affects here."),
    "test": ("test", "test", "Run the configured jobs into a results folder."),
    "matrix": ("matrix", "matrix", "Run the bundled op matrix."),
    "triage": ("triage", "triage", "Tell new failures from those already at the base."),
    "explain": ("explain", "explain", "Say why a job failed, from its log."),
    "bisect": ("bisect", "bisect", "Name the upstream commit behind each new failure."),
    "init": ("init", "init", "Write the config and workflows for this repository."),
    "event": ("event", "event", "Answer a GitHub event, such as a /bot command."),
    "land": ("land", "land", "Merge a pull request whose verdict is pass."),
    "promote": ("promote", "promote", "Advance viable/strict to the newest green commit."),
    "release": ("release", "release", "Propose or publish the next release."),
}
#: A git hook sets these, and they would turn git in our scratch copies on the user's repository.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, command, _ = COMMANDS[cmd_name]
        return getattr(importlib.import_module(f"{__name__}.{module}"), command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (*_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        # By default, a fifth of a short run goes on collecting what imports made, then and at exit.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except UserError as error:
            _fail(ctx, str(error))
        except OSError as error:
            _fail(ctx, f"{error}.{_advice(error)}")
        except KeyboardInterrupt:
            _fail(ctx, "Interrupted. Run the same command again to carry on.")


def _advice(error: OSError) -> str:
    from pipelines.cache import cache_root

    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return " Free some space, or point TMPDIR and BOT_CACHE_DIR at another disk."
    if str(error.filename).startswith(str(cache_root())):
        return f" Delete the cache, {cache_root()}, or set BOT_CACHE_DIR to another folder."
    return ""


def _fail(ctx: click.Context, message: str) -> NoReturn:
    note(f"error: {message}")
    if ctx.meta.get("json"):
        click.echo(printable_json({"error": message}))
    sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "directory",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Run as if started in DIR.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
@click.version_option(package_name="onnx-sync-bot")
@click.pass_context
def main(ctx: click.Context, directory: Path | None, as_json: bool) -> None:
    """Keep a project on the newest ONNX, and say which upstream commit is in the way."""
    from pipelines import cache

    ctx.meta["json"] = as_json
    ctx.call_on_close(functools.partial(cache.trim, cache.size_limit_mb()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal need not be UTF-8
    for name in _GIT_HOOK_VARIABLES:
        os.environ.pop(name, None)
    if directory:
        os.chdir(directory)

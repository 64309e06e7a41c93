"""`bot changes`: the changelog on its own."""

from __future__ import annotations

from contextlib import suppress

import click

from bot.cli.common import emit, json_option, nearest_config
from bot.git.checkout import Checkout
from pipelines.errors import UserError


@click.command()
@click.argument("old", metavar="FROM")
@click.argument("new", metavar="TO")
@click.option("--upstream", "url", metavar="URL", help="Any git URL or path.")
@click.option(
    "--dependency", "name", metavar="NAME", default="onnx", help="Another configured dependency."
)
@click.option("--markdown", "as_markdown", is_flag=True, help="Print it as a pull request has it.")
@json_option
def changes(old: str, new: str, url: str | None, name: str, as_markdown: bool) -> None:
    """Show what changed upstream, and what it affects in this repository.

    FROM and TO are commits, branches, tags or versions.
    """
    from bot.render import changelog
    from bot.upstream import Upstream, upstream_url
    from bot.upstream.compare import compare

    dependency, tree = nearest_config().dependency_named(name), None
    with suppress(UserError):  # outside a repository there is only no impact to report
        tree = Checkout.here().tree()
    pin_urls = []
    if tree and not (url or dependency.upstream):
        from bot.pins import find_pins

        with suppress(UserError):  # no pin is needed here
            pin_urls = [pin.upstream for pin in find_pins(tree, dependency)]
    upstream = Upstream(dependency, upstream_url(dependency, url, pin_urls))
    found = compare(upstream, upstream.resolve(old), upstream.resolve(new), tree)
    render = changelog.markdown if as_markdown else changelog.plain
    emit(found.to_json, lambda: render(found))

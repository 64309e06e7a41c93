"""Whether a bump's branch only moves pins. Its diff says so, and its maker is not asked."""

from __future__ import annotations

import re
from contextlib import suppress

from bot.config import Dependency
from bot.git.checkout import Checkout
from bot.pins import find_usage
from bot.pins.finding import NoPin, read_sources
from bot.pins.forms.lock import is_lock

_REQUIREMENT = re.compile(r"\w[\"']?\s*(?:[=<>~]=|<|= [\"'][=<>~^]*)\d|--hash=")
#: A vcpkg port's files change together.
_BESIDE_A_PIN = ("vcpkg.json", "portfile.cmake")


def goes_beyond_pins(checkout: Checkout, head: str, main: str, dependency: Dependency) -> bool:
    """Whether the commits that `main` lacks change anything but pins, requirements and locks."""
    git = checkout.git
    if git.run("rev-list", "--count", "--no-merges", f"{main}..{head}") != "1":
        return True
    if dependency.regenerate:  # the user's own commands may write any file
        return False
    base, tree = git.run("merge-base", main, head), checkout.tree(head)
    others = set(checkout.changed_paths(base, head))
    with suppress(NoPin):
        usage = find_usage(tree, dependency)
        others -= {one.path for one in usage.pins} | {one.path for one in usage.ranges}
    others -= {source.path for source in read_sources(tree, sorted(others)) if is_lock(source)}
    others = {path for path in others if not path.endswith(_BESIDE_A_PIN)}
    return not all(_only_moves_requirements(checkout, base, head, path) for path in others)


def _only_moves_requirements(checkout: Checkout, base: str, head: str, path: str) -> bool:
    patch = checkout.git.run("diff-tree", "-p", "-U0", base, head, "--", f":(literal){path}")
    lines = [line for line in patch.partition("\n@@")[2].splitlines() if line[:1] in ("+", "-")]
    is_code = path.endswith(".py") and path.rpartition("/")[2] not in ("setup.py", "noxfile.py")
    return bool(lines) and not is_code and all(map(_REQUIREMENT.search, lines))

"""The lines that each commit changed, each under the function or operator that holds it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bot.upstream.commits import Commit, area_of
from bot.upstream.mirror import Mirror
from pipelines.git import settings_environment

_SOURCE = re.compile(r"\.(?:py|c|cc|cpp|cu|h|hpp|rs|in\.proto)$")
_BATCH = 100
# What git may show as a hunk's heading: a Python definition, the name on the first line of an
# operator's schema, or a C++ function or class.
_HEADINGS = "\n".join(
    [
        r"^[ ]*((def|class) [A-Za-z0-9_]+)",
        r"^    ([A-Z][A-Za-z0-9]*,)$",
        r"^([A-Za-z][^=;]*\()",
        r"^((class|struct|message|enum) [A-Za-z0-9_]+)",
    ]
)
_SCOPE = re.compile(r"(?:def|class|struct|message|enum) (\w+)|(\w+)[,(]$")


class Hunk(NamedTuple):
    path: str
    scope: str
    removed: list[str]
    added: list[str]


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path)) and area_of(path) == "code" and path.isprintable()


def read_patches(mirror: Mirror, commits: Sequence[Commit]) -> Iterator[tuple[Commit, list[Hunk]]]:
    sources = {commit: list(filter(is_source, commit.files)) for commit in commits}
    changes = (commit.files[path] for commit, paths in sources.items() for path in paths)
    mirror.need_blobs(blob for change in changes for blob in change if blob)
    coded = [commit for commit in commits if sources[commit]]
    options = ("--stdin", "-r", "-p", "-U0", "-w", "--root", "--no-renames", "--no-prefix")
    with tempfile.TemporaryDirectory() as scratch:
        attributes = Path(scratch, "attributes")
        attributes.write_text("* diff=bot\n")
        settings = {"core.attributesFile": str(attributes), "diff.bot.xfuncname": _HEADINGS}
        env = {**settings_environment(settings.items()), "GIT_LITERAL_PATHSPECS": "1"}
        for start in range(0, len(coded), _BATCH):
            batch = {commit.sha: commit for commit in coded[start : start + _BATCH]}
            request = "".join(commit.against_parent for commit in batch.values()).encode()
            paths = {path for commit in batch.values() for path in sources[commit]}
            output = mirror.run("diff-tree", *options, "--", *paths, stdin=request, env=env)
            pieces = re.split(r"(?m)^([0-9a-f]{40})$", output)
            for sha, patch in zip(pieces[1::2], pieces[2::2], strict=True):
                yield batch[sha], list(_hunks(patch))


def _hunks(patch: str) -> Iterator[Hunk]:
    for section in patch.split("\ndiff --git ")[1:]:
        header, *hunks = section.split("\n@@ ")
        both_names = header.partition("\n")[0]
        path = both_names[: len(both_names) // 2]
        for hunk in hunks:
            heading, *lines = hunk.split("\n")
            scope = _SCOPE.search(heading.partition("@@")[2])
            removed = [line[1:] for line in lines if line[:1] == "-"]
            added = [line[1:] for line in lines if line[:1] == "+"]
            yield Hunk(path, (scope[1] or scope[2]) if scope else "", removed, added)

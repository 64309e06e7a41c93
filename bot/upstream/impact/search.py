"""Finds the files of a commit that hold some text, without reading the others."""

from __future__ import annotations

import os
from collections.abc import Iterator

from bot.git.checkout import Tree
from bot.pins.finding import read_sources
from bot.pins.source import Source
from pipelines.git import GitError

_OPTIONS = ("-l", "-z", "-I", "-F", "--no-color", "--no-recurse-submodules", "--full-name")


def paths_holding(tree: Tree, *words: str, ending: str | tuple[str, ...] = "") -> list[str]:
    """The text files in which any of the words stands."""
    patterns = [f"-e{word}" for word in words]
    try:
        listing = os.fsdecode(tree.git.raw("grep", *_OPTIONS, *patterns, tree.commit, "--", ":/"))
    except GitError as error:
        if error.stderr:
            raise
        return []  # nothing matched
    paths = (row.removeprefix(f"{tree.commit}:") for row in listing.split("\0") if row)
    return [path for path in paths if path.endswith(ending)]


def sources_holding(
    tree: Tree, *words: str, ending: str | tuple[str, ...] = ""
) -> Iterator[Source]:
    return read_sources(tree, paths_holding(tree, *words, ending=ending))


def python_holding(tree: Tree, *words: str) -> Iterator[tuple[str, bytes]]:
    for source in sources_holding(tree, *words, ending=".py"):
        yield source.path, source.encode(source.text)

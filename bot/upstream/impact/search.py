"""Finds the files of a commit that hold some text, without reading the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from bot.git.checkout import Tree
from bot.pins.reading import files_with, read_sources
from bot.pins.source import Source


@lru_cache(maxsize=64)
def paths_holding(tree: Tree, *words: str, ending: str | tuple[str, ...] = "") -> Sequence[str]:
    """The text files in which any of the words stands."""
    return sorted(path for path in files_with(tree, words) if path.endswith(ending))


def sources_holding(
    tree: Tree, *words: str, ending: str | tuple[str, ...] = ""
) -> Iterator[Source]:
    return read_sources(tree, paths_holding(tree, *words, ending=ending))


def python_holding(tree: Tree, *words: str) -> Iterator[tuple[str, bytes]]:
    for source in sources_holding(tree, *words, ending=".py"):
        yield source.path, source.encode(source.text)

"""Finds and reads the files of a commit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from bot.git.checkout import Tree
from bot.pins.source import Source
from pipelines.errors import UserError
from pipelines.git import GitError

MAX_FILE_BYTES = 32 << 20
#: A larger file with no extension is a program or data.
_MAX_SCRIPT_BYTES = 1 << 20
_BATCH_BYTES = 16 << 20
_GREP = ("grep", "-l", "-z", "-I", "-F", "--no-color", "--no-recurse-submodules", "--full-name")


def read_sources(tree: Tree, paths: Iterable[str], *, configured: bool = False) -> Iterator[Source]:
    """The regular files among these paths, read a batch at a time to keep memory flat."""
    entries = ((path, tree.entries.get(path)) for path in paths)
    ids = {path: entry.object_id for path, entry in entries if entry and entry.mode[:3] == "100"}
    if not ids:
        return
    request = "\n".join(ids.values()).encode()
    sizes = tree.git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=request)
    batches: list[list[str]] = [[]]
    total = 0
    for path, size in zip(ids, sizes.splitlines(), strict=True):
        if not size.isdigit():
            raise UserError(f"This clone lacks the contents of {path}. Fetch them and run again.")
        if int(size) > (MAX_FILE_BYTES if configured or "." in path else _MAX_SCRIPT_BYTES):
            if configured:
                raise UserError(f"{path} is larger than 32 MiB, the most that a pin's file may be.")
            continue
        if (total := total + int(size)) > _BATCH_BYTES:
            total = int(size)
            batches.append([])
        batches[-1].append(path)
    for batch in batches:
        contents = tree.git.read_objects(ids[path] for path in batch)
        yield from (Source(tree, p, contents[ids[p]], configured=configured) for p in batch)


def files_with(
    tree: Tree, texts: Iterable[str], glob: str = ":/", *, any_case: bool = False
) -> set[str]:
    """The text files that hold any of these texts."""
    options = [*(f"-e{text}" for text in texts), *["-i"] * any_case]
    try:
        listing = os.fsdecode(tree.git.raw(*_GREP, *options, tree.commit, "--", glob))
    except GitError as error:
        if error.stderr:
            raise
        return set()  # nothing matched
    return {row.removeprefix(f"{tree.commit}:") for row in listing.split("\0") if row}

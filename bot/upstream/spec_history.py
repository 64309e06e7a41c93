"""What each commit did to the spec."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from bot.upstream.commits import Commit
from bot.upstream.mirror import Mirror
from bot.upstream.spec import (
    IR_FILE,
    OPSET_FILE,
    SPEC_FILES,
    Spec,
    SpecDiff,
    diff_specs,
    read_ir_version,
    read_opset,
    read_schemas,
)

#: The changelog is over a megabyte, so few of its versions are held at once.
_BATCH = 8


def spec_steps(
    mirror: Mirror, commits: Sequence[Commit], *, operators: bool = True
) -> Iterator[tuple[Commit, SpecDiff]]:
    """In the order given, for the commits that touch the spec's files."""
    paths = SPEC_FILES if operators else (OPSET_FILE, IR_FILE)
    touched = [(c, {path: c.files[path] for path in paths if path in c.files}) for c in commits]
    touched = [(commit, files) for commit, files in touched if files]
    blobs = [[blob for change in files.values() for blob in change if blob] for _, files in touched]
    mirror.need_blobs(blob for group in blobs for blob in group)
    contents: dict[str, bytes] = {}

    @lru_cache(maxsize=4)  # what one commit leaves is what the next one finds
    def schemas_of(blob: str | None) -> dict:
        return read_schemas(contents.get(blob or "", b""))

    for index, (commit, files) in enumerate(touched):
        if index % _BATCH == 0:
            contents = mirror.read_blobs(b for group in blobs[index:][:_BATCH] for b in group)
        sides = [Spec({}, None, None), Spec({}, None, None)]
        for path, change in files.items():
            for spec, blob in zip(sides, change, strict=True):
                if path == OPSET_FILE:
                    spec.opset = read_opset(contents.get(blob or "", b""))
                elif path == IR_FILE:
                    spec.ir_version = read_ir_version(contents.get(blob or "", b""))
                else:
                    spec.schemas |= schemas_of(blob)
        yield commit, diff_specs(*sides)

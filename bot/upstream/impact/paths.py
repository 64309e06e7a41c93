"""Upstream files and folders that are gone, and that this repository names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from bot.pins.source import Source
from bot.upstream.commits import Commit

# A slash, or the joint in os.path.join("a", "b"), Path("a") / "b" or root + "/b".
_JOINT = r"""["'})]*(?:[/\\]+|\s*[,/+]\s*["']/?)"""
_NOT_CODE = re.compile(r"://|^\s*(?://|\*|#(?!\s*include))")


def _with_folders(paths: Collection[str]) -> set[str]:
    found, level = set(paths), set(paths)
    while level := {path.rpartition("/")[0] for path in level} - found - {""}:
        found |= level
    return found


def removed_paths(old: Collection[str], new: Collection[str]) -> set[str]:
    gone = _with_folders([path for path in old if path not in new])
    return gone - _with_folders(new) if gone else gone


def blame_path(commits: Sequence[Commit], gone: str) -> str | None:
    inside = f"{gone}/"
    touching = (c for c in commits if any(p == gone or p.startswith(inside) for p in c.files))
    return next((commit.sha for commit in touching), None)


class PathMentions:
    """A path counts after something named for the package: `third_party/onnx/`, `${ONNX_ROOT}/`.

    A bare `third_party/benchmark` is more likely the repository's own.
    """

    def __init__(self, package: str, removed: set[str], own_paths: Collection[str]) -> None:
        self.package, self.removed = package.lower(), removed
        self._own = [f"/{path}/" for path in own_paths if self.package in path.lower()]
        spellings = "|".join(map(re.escape, {self.package, package.upper()}))
        self._chain = re.compile(rf"(?:{spellings})[\w.-]*+(?:{_JOINT}[\w.-]++)+")
        suffix = "(?:[-_](?:root|dir|src|source|path|home|folder|repo|[0-9.]+))*"
        self._anchor = re.compile(re.escape(package) + suffix, re.IGNORECASE)
        self._is_own: dict[str, bool] = {}

    def find(self, source: Source) -> Iterator[tuple[str, int]]:
        text = source.plain
        for match in self._chain.finditer(text) if self.removed else ():
            start = match.start()
            for gone in self._removed_in(re.split(_JOINT, match[0])):
                before = text[max(start - 200, 0) : start].rpartition("\n")[2]
                if not before[-1:].isalnum() and not _NOT_CODE.search(before):
                    yield gone, source.line_at(start)
                break

    def _removed_in(self, parts: list[str]) -> Iterator[str]:
        for index, part in enumerate(parts[:8]):
            if not self._anchor.fullmatch(part):
                continue
            for start in (index, index + 1):  # the package's own folder, or the checkout's
                for end in range(index + 2, min(len(parts), index + 12) + 1):
                    path, named = "/".join(parts[start:end]), "/".join(parts[index:end])
                    if path in self.removed and not self._names_own_file(named):
                        yield path

    def _names_own_file(self, named: str) -> bool:
        if named not in self._is_own:
            self._is_own[named] = any(f"/{named}/" in path for path in self._own)
        return self._is_own[named]

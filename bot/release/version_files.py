"""Where a project writes its own version, and the edits that change nothing but that."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from packaging.version import Version

from bot.config import CONFIG_PATH
from bot.git.checkout import Tree
from bot.upstream.versions import parse_version
from pipelines.errors import UserError

_VERSION = rb"(?P<version>\d+\.[\w.!+-]*\w|\d+\.\d)"
_WHOLE_FILE = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*v?" + _VERSION + rb"\s*\Z")
_ASSIGNMENT = re.compile(
    rb"""(?:^(?:\xef\xbb\xbf)?|[(,{])[ \t]*["']?(?:__version__|version)["']?"""
    rb"""[ \t]*(?:: *\w+ *=|[=:])[ \t]*["']?""" + _VERSION,
    re.MULTILINE | re.IGNORECASE,
)
#: `uv sync --locked` fails if the lock file's entry for the project itself is behind.
_UV_LOCK = re.compile(
    rb'^version = "' + _VERSION + rb'"\r?\nsource = \{ (?:editable|virtual) = "\." \}', re.MULTILINE
)
_PACKAGE_FILE = re.compile(r"(src/)?(?!tests?/)\w+/(__init__|_?version|__about__)\.py")


class VersionFiles:
    def __init__(self, tree: Tree, configured: Sequence[str]) -> None:
        self._tree, self._configured = tree, list(map(posixpath.normpath, configured))

    @property
    def declared(self) -> Version | None:
        """None where the version comes from tags alone."""
        return _version_in(next(iter(self._places.values()))) if self._places else None

    @property
    def is_package(self) -> bool:
        described = "project" in self._pyproject or "build-system" in self._pyproject
        application = _lookup(self._pyproject, "tool.uv.package") is False
        return (described and not application) or "setup.py" in self._tree.entries

    def edits(self, version: Version) -> dict[str, bytes]:
        return {path: _replaced(found, str(version)) for path, found in self._places.items()}

    @cached_property
    def _pyproject_bytes(self) -> bytes:
        return self._tree.read(["pyproject.toml"]).get("pyproject.toml", b"")

    @cached_property
    def _pyproject(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._pyproject_bytes.decode("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise UserError(f"pyproject.toml is not valid TOML in UTF-8: {error}") from error

    @cached_property
    def _places(self) -> dict[str, re.Match[bytes]]:
        """The first is the project's own statement of its version."""
        sources = [*self._dynamic_sources(), "setup.cfg", "setup.py", *self._configured]
        copies = ["uv.lock", *filter(_PACKAGE_FILE.fullmatch, self._tree.entries)]
        found = {"pyproject.toml": own} if (own := next(self._in_pyproject(), None)) else {}
        for path, content in self._tree.read([*sources, *copies]).items():
            patterns = [_UV_LOCK] if path == "uv.lock" else [_WHOLE_FILE, _ASSIGNMENT]
            match = next(filter(None, (pattern.search(content) for pattern in patterns)), None)
            if match and path not in found:
                first = next(iter(found.values()), None)
                agrees = first and _version_in(first) == _version_in(match)
                if agrees or path in self._configured or (not first and path in sources):
                    found[path] = match
        if lacking := [path for path in self._configured if path not in found]:
            raise UserError(
                f"{CONFIG_PATH}: release.version_files names {lacking[0]}, but no committed file "
                'of that name holds a version alone or a line such as version = "1.2.0".'
            )
        return found

    def _in_pyproject(self) -> Iterator[re.Match[bytes]]:
        """Other tables have a `version` too, so each candidate is tried and the file read back."""
        keys = ("project.version", "tool.poetry.version")
        key = next((key for key in keys if _lookup(self._pyproject, key)), None)
        for match in _ASSIGNMENT.finditer(self._pyproject_bytes) if key else ():
            trial = tomllib.loads(_replaced(match, "9999.9").decode("utf-8-sig"))
            if _lookup(trial, key or "") == "9999.9":
                yield match

    def _dynamic_sources(self) -> Iterator[str]:
        for key in ("hatch.version.path", "pdm.version.path", "setuptools.dynamic.version.file"):
            paths = _lookup(self._pyproject, f"tool.{key}") or []
            yield from map(posixpath.normpath, [paths] if isinstance(paths, str) else paths)
        attribute = _lookup(self._pyproject, "tool.setuptools.dynamic.version.attr") or ""
        module = attribute.rpartition(".")[0].replace(".", "/")
        if not module and "version" in (_lookup(self._pyproject, "project.dynamic") or ()):
            module = re.sub(r"[-.]", "_", _lookup(self._pyproject, "project.name") or "")
        for folder in ("", "src/") if module else ():
            yield from (f"{folder}{module}.py", f"{folder}{module}/__init__.py")


def _lookup(table: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _version_in(match: re.Match[bytes]) -> Version | None:
    return parse_version(match["version"].decode())


def _replaced(match: re.Match[bytes], version: str) -> bytes:
    start, end = match.span("version")
    return match.string[:start] + version.encode() + match.string[end:]

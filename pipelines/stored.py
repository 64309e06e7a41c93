"""Writes and reads every stored record. What is read back is never taken on trust."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pipelines.errors import UserError
from pipelines.secrets import masked

FORMAT_VERSION = 1
Record = TypeVar("Record")


def decode(data: Any, kind: type[Record], name: str) -> Record:
    """Parsed JSON as a `kind`, with every field's type checked. `name` is for the error."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise UserError(f"{name} is damaged: {error}") from error


def check_version(data: Any, name: str) -> None:
    """Refuse parsed JSON that is not an object in the format that this release writes."""
    version = data.get("version") if isinstance(data, dict) else None
    if version != FORMAT_VERSION:
        raise UserError(
            f"{name} has format version {version!r:.20}, and this release reads version "
            f"{FORMAT_VERSION}. Write and read it with the same release of onnx-sync-bot"
        )


def write_record(path: Path, record: object) -> None:
    """Write a dataclass or struct, with the format's version, whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    fields = _with_secrets_masked(msgspec.to_builtins(record))
    partial.write_text(json.dumps({"version": FORMAT_VERSION, **fields}, indent=1))
    partial.replace(path)


def _with_secrets_masked(data: Any) -> Any:
    """Records get uploaded. A lone word is left as it is, since it names a job or a branch."""
    if isinstance(data, dict):
        return {key: _with_secrets_masked(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_with_secrets_masked(item) for item in data]
    return masked(data) if isinstance(data, str) and (" " in data or "://" in data) else data


def read_record(path: Path, kind: type[Record], *, max_mib: int = 1) -> Record:
    """Read what `write_record` wrote."""
    try:
        data = json.loads(read_plain_file(path, max_mib=max_mib))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path.name} is not valid JSON: {error}") from error
    check_version(data, path.name)
    return decode(data, kind, path.name)


def read_plain_file(path: Path, *, max_mib: int) -> bytes:
    """A file's content. A link could lead to a file that its writer may not read."""
    if path.is_symlink() or not path.is_file():
        raise UserError(f"{path} is missing, or is not a plain file")
    if path.stat().st_size > max_mib << 20:
        raise UserError(f"{path.name} is larger than {max_mib} MiB")
    return path.read_bytes()

"""The event that started a workflow, and the files through which a step answers."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pipelines.errors import UserError
from pipelines.secrets import masked

T = TypeVar("T")
#: GitHub's own limit on a payload.
_MAX_BYTES = 25 << 20


@dataclass(frozen=True)
class Event:
    name: str
    payload: dict[str, Any]

    @classmethod
    def read(cls, name: str, path: Path) -> Event:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path} is larger than any event that GitHub sends (25 MiB).")
        try:
            payload = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON: {error}") from error
        if not isinstance(payload, dict | None):
            raise UserError(f"{path} is not an event's payload, which is a JSON object.")
        return cls(name, payload or {})

    def get(self, path: str, default: T) -> T:
        """The value at a path such as "comment.user.login", if it is of the default's type."""
        value: Any = self.payload
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value if type(value) is type(default) else default

    def need(self, path: str, kind: type[T]) -> T:
        if not (value := self.get(path, kind())):
            raise UserError(f"The payload has no {path}, so it is not that of a {self.name} event.")
        return value


def set_outputs(outputs: Mapping[str, object]) -> None:
    """All but a plain word is written as JSON, which keeps it on its line."""
    for name, value in outputs.items():
        plain = isinstance(value, str) and value.isalnum()
        _append("GITHUB_OUTPUT", f"{name}={value if plain else json.dumps(value)}\n")


def add_to_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{masked(markdown)}\n")


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)

"""The cache: folders that can be rebuilt, and so deleted, at any time."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_root() -> Path:
    configured = os.environ.get("BOT_CACHE_DIR")
    return Path(configured or platformdirs.user_cache_dir("onnx-sync-bot")).absolute()


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def entry_path(kind: str, key: str) -> Path:
    return cache_root() / kind / key


@contextmanager
def locked(kind: str, key: str) -> Iterator[Path]:
    """Sole use of an entry, which may not exist yet."""
    from filelock import FileLock

    path = entry_path(kind, key)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{key}.lock")):
        if path.exists():
            path.touch()
        yield path


def cached_folder(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The entry's folder, filled on first use. It appears whole or not at all."""
    with locked(kind, key) as path:
        if not path.is_dir():
            partial = path.with_name(f"{key}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return path

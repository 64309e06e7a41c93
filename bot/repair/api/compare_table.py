"""Runs with a job's Python: reads a table in one version, or holds a function against it."""

import json
import pickle
import pkgutil
import sys
from pathlib import Path
from typing import Any


def read(table: str) -> str:
    items = dict(pkgutil.resolve_name(table)).items()
    return pickle.dumps([(key, repr(value)) for key, value in items]).hex()


def differences(function: str, items: str) -> list[str]:
    found, call = [], pkgutil.resolve_name(function)
    for key, expected in pickle.loads(bytes.fromhex(items)):
        try:
            got = repr(call(key))
        except Exception as error:
            got = type(error).__name__
        if got != expected:
            found.append(f"for {key!r} it gives {got} and not {expected}")
    return found


def main() -> None:
    request: dict[str, Any] = json.load(sys.stdin)
    answer = read(**request) if "table" in request else differences(**request)
    Path(sys.argv[1]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()

"""Runs with a job's Python: lists the attributes of a package's class, which may be compiled."""

import importlib
import json
import sys
from pathlib import Path


def members(dotted: str) -> list[str]:
    """The name in an error message need not lead to the class, so it is sought among all."""
    package, name = dotted.partition(".")[0], dotted.rpartition(".")[2]
    importlib.import_module(package)
    waiting: list[type] = [object]
    while waiting:
        kind = waiting.pop()
        is_ours = str(getattr(kind, "__module__", "")).partition(".")[0] == package
        if is_ours and kind.__name__.rpartition(".")[2] == name:
            return dir(kind)
        waiting += type.__subclasses__(kind)
    return []


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(members(json.load(sys.stdin))))

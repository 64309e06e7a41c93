"""Runs with a job's Python: lists the attributes of a class, which may be compiled."""

import json
import pkgutil
import sys
from pathlib import Path

if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(dir(pkgutil.resolve_name(json.load(sys.stdin)))))

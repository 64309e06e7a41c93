"""What resolving the project's requirements adds to a warm bump. It uses the package index.

python -m benchmarks.pins PATH_TO_A_FULL_CLONE_OF_ONNX
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from benchmarks.measure import BOT, Cost, measure, show
from tests.support.repos import Repo

_LIBRARIES = "onnxruntime\nscikit-learn\npandas\ntransformers\npytest\n"
_CASES = {
    "nothing has to move": _LIBRARIES,
    "protobuf has to move": f"protobuf==3.20.3\n{_LIBRARIES}",
    "tensorflow is in the way": "tensorflow==2.13.0\n",
}


def _bump(folder: Path, others: str, cache: Path) -> Cost:
    """With all cached but the day's solutions."""
    repo = Repo.create(folder, {"requirements.txt": f"onnx==1.17.0\n{others}"})
    command = [BOT, "bump-onnx", "--dry-run", "--to", "1.22.0", "--upstream", sys.argv[1]]
    env = {"BOT_CACHE_DIR": str(cache)}
    measure(command, cwd=repo.path, env=env)
    shutil.rmtree(cache / "solutions", ignore_errors=True)
    return measure(command, cwd=repo.path, env=env)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        alone = _bump(scratch / "alone", "", scratch / "cache")
        listing = scratch / "requirements.txt"
        listing.write_text(f"onnx==1.22.0\n{_LIBRARIES}")
        measure([find_uv_bin(), "pip", "compile", listing])
        peer = measure([find_uv_bin(), "pip", "compile", listing]).cpu_seconds
        for index, (case, others) in enumerate(_CASES.items()):
            cost = _bump(scratch / str(index), others, scratch / "cache")
            added = cost.cpu_seconds - alone.cpu_seconds
            wall = cost.wall_seconds - alone.wall_seconds
            beside = f"{added / peer:.1f} times one `uv pip compile`; {wall:.1f} s wall"
            show(f"added by resolving: {case}", added, "CPU s", at_most=2, beside=beside)


if __name__ == "__main__":
    main()

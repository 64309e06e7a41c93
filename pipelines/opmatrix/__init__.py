"""The op matrix, a pytest suite. docs/matrix.md is the manual.

The bot imports this file, so it must not import PyTorch or ONNX.
"""

import importlib.util

from pipelines.errors import UserError

SUMMARY_FILE = "matrix.json"
REPORT_FILE = "matrix.xml"
_NEEDS = ("torch", "onnx", "onnxruntime", "pytest", "xdist", "expecttest")


def check_installed() -> None:
    if missing := [name for name in _NEEDS if importlib.util.find_spec(name) is None]:
        raise UserError(
            f"The op matrix needs {', '.join(missing)}. "
            'Install it with: pip install "onnx-sync-bot[exporter]"'
        )

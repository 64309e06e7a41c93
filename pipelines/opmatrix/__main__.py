"""Run the op matrix with the onnx and onnxruntime that this Python imports."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path

from pipelines.errors import UserError
from pipelines.opmatrix import REPORT_FILE, SUMMARY_FILE, check_installed
from pipelines.progress import note

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE.parent.parent
#: Each worker spends seconds importing PyTorch, which a short run does not earn back.
_MAX_WORKERS = {"quick": 4, "full": 16, "cuda": 4}
#: Cases run in a child process, so these would only add their cost to each of thousands.
_UNUSED_PLUGINS = (
    "cacheprovider faulthandler logging threadexception unittest unraisableexception warnings"
)


def _shard(text: str) -> str:
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError("write it as I/N, with I from 1 to N, such as 2/4")
    return f"{match[1]}/{match[2]}"


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m pipelines.opmatrix", description=__doc__)
    add = parser.add_argument
    add("--full", action="store_true", help="every case, not just the quick tier")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("-k", metavar="EXPR", default="", help="only the cases that match, as in pytest")
    add("--shard", metavar="I/N", type=_shard, default="1/1", help="the I-th of N shares")
    add("--workers", metavar="N", type=int, help="processes to use; default: one a core")
    add("--timeout", metavar="SECONDS", type=int, default=120, help="for one stage of one case")
    add("--out", metavar="DIR", type=Path, required=True, help="for matrix.xml and matrix.json")
    return parser.parse_args()


def _workers(options: argparse.Namespace) -> int:
    if options.workers:
        return options.workers
    if options.k and not options.full:
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    kind = "cuda" if options.device == "cuda" else "full" if options.full else "quick"
    return min(cores, _MAX_WORKERS[kind])


def _isolate() -> None:
    """Keep the user's folder, pytest settings and plugins out of the run."""
    here = Path.cwd()
    if not sys.flags.safe_path and here != _ROOT and Path(sys.path[0]) == here:
        del sys.path[0]
    for name in [name for name in os.environ if name.startswith(("PYTEST_", "PYTORCH_TEST"))]:
        if name != "PYTEST_CURRENT_TEST":  # tells the job runner's plugin that we are nested
            del os.environ[name]
    os.environ |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONSAFEPATH": "1"}
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def _pytest_arguments(options: argparse.Namespace) -> list[str]:
    workers = _workers(options)
    plugins = [*(f"no:{name}" for name in _UNUSED_PLUGINS.split()), "pipelines.opmatrix.plugin"]
    return [
        str(_PACKAGE / "suite.py"),
        *("-c", os.devnull, f"--rootdir={_ROOT}", f"--confcutdir={_PACKAGE}", "--noconftest"),
        # Any other mode would put our site-packages before the ONNX under test.
        "--import-mode=importlib",
        *(argument for plugin in plugins for argument in ("-p", plugin)),
        *(["-p", "xdist.plugin", f"-n{workers}", "--dist=worksteal"] if workers > 1 else []),
        *("-q", "--assert=plain", "--tb=short", "--capture=no", "-rN"),
        *("-o", "junit_suite_name=opmatrix", f"--junitxml={options.out / REPORT_FILE}"),
        *(["--full"] if options.full else []),
        *([f"-k={options.k}"] if options.k else []),
        f"--device={options.device}",
        f"--shard={options.shard}",
        f"--stage-timeout={options.timeout}",
        f"--summary={options.out / SUMMARY_FILE}",
    ]


def _run(options: argparse.Namespace) -> int:
    _isolate()
    check_installed()
    options.out = options.out.absolute()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in (REPORT_FILE, SUMMARY_FILE):  # an earlier run must never speak for this one
        (options.out / name).unlink(missing_ok=True)
    if options.device == "cuda":
        from pipelines.opmatrix.devices import check_cuda

        check_cuda()
    else:  # PyTorch's test package would start CUDA, which a forked child cannot inherit
        os.environ["CUDA_VISIBLE_DEVICES"] = ""

    import pytest

    status = pytest.main(_pytest_arguments(options))
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        advice = "" if options.full else " The quick tier has only some of them; try --full."
        raise UserError(f"No case matches the selection.{advice}")
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        raise UserError("The op matrix stopped before it had run every case.")
    return int(status)


def main() -> int:
    try:
        return _run(_parse())
    except (UserError, OSError) as error:
        note(f"error: {error}")
        return 2


if __name__ == "__main__":
    sys.exit(main())

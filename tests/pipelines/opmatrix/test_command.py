"""The matrix as users and the job runner start it."""

import json
import os
import subprocess
import sys

import onnx
import pytest
import torch

from pipelines.opmatrix.refresh import reachable_lowerings
from pipelines.results.junit import read_junit
from tests.support.cli import run_bot

SUITE = "pipelines.opmatrix.suite"

# An ONNX with one regression for each stage, and a kernel that crashes and one that hangs.
BROKEN_ONNX = """
import ctypes, os, sys

if "pipelines.opmatrix" in sys.orig_argv:
    import onnx, onnxruntime
    from onnx.reference.ops import op_cos, op_sin, op_tan, op_tanh

    def rejecting(check, op_type):
        def checked(model, **options):
            if any(node.op_type == op_type for node in model.graph.node):
                raise ValueError(f"{op_type} is no longer allowed")
            return check(model, **options)
        return checked

    onnx.checker.check_model = rejecting(onnx.checker.check_model, "Exp")
    inference = onnx.shape_inference
    inference.infer_shapes = rejecting(inference.infer_shapes, "Exp")
    op_sin.Sin._run = lambda self, x: (x * 0 + os.getpid(),)
    op_cos.Cos._run = lambda self, x: ctypes.string_at(0)
    op_tan.Tan._run = lambda self, x: ctypes.PyDLL(None).pause()
"""


def case(operator, opset=18):
    return f"{SUITE}::test_op[{operator}-float32-opset{opset}-cpu-s0]"


def test_the_quick_tier_passes_and_touches_every_lowering(tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit('the user has a conftest')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    for shadow in ("exporter", "pipelines", "onnx"):
        (tmp_path / f"{shadow}.py").write_text("raise SystemExit('a shadow')")

    env = {"PYTEST_ADDOPTS": "-k nothing", "PYTEST_PLUGINS": "no_such_plugin"}
    options = "--json", "-k", "not opsetlatest", "--out", "out"  # half the time, every lowering
    report = run_bot("matrix", *options, cwd=tmp_path, env=env).json

    assert report["verdict"] == "pass"
    record = json.loads((tmp_path / "out/matrix/job.json").read_text())
    summary = json.loads((tmp_path / "out/matrix/matrix.json").read_text())
    assert (record["exit_status"], record["bundled"]) == (0, True)
    assert record["notes"] == summary["notes"]
    assert sum("ran the models on CPUExecutionProvider" in note for note in record["notes"]) == 1
    newest = onnx.defs.onnx_opset_version()
    usable = {name for name in reachable_lowerings() if int(name.partition("@")[2] or 0) <= newest}
    assert usable <= set(summary["lowerings"])
    assert 18 in summary["operators"]["Resize"]["versions"]
    assert "aten::upsample_bilinear2d" in summary["operators"]["Resize"]["lowerings"]


def test_each_regression_names_its_stage_and_a_crash_or_hang_costs_one_case(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BROKEN_ONNX)
    operators = ("cos", "exp", "sin", "tan", "tanh")
    # Most are in the full tier alone, and are found by their ids.
    keywords = " or ".join(f"[{name}-float32-opset18-cpu-s0]" for name in operators)
    options = "-k", keywords, "--workers", "1", "--timeout", "3", "--out", "out"
    done = subprocess.run(
        [sys.executable, "-m", "pipelines.opmatrix", *options],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1, done.stdout + done.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "matrix.json",
        "matrix.xml",
    ]
    results = read_junit(tmp_path / "out/matrix.xml")
    assert results.passed == {case("tanh")}
    assert {test: faults[0].message for test, faults in results.faults.items()} == {
        case("cos"): "Failed: reference: crashed with SIGSEGV",
        case("exp"): "Failed: checker: ValueError: Exp is no longer allowed\n"
        "shape inference: ValueError: Exp is no longer allowed",
        case("sin"): "Failed: reference: Sin: wrong values in output 0",
        case("tan"): "Failed: reference: hung for 3 s",
    }
    assert ", expected [" in results.faults[case("sin")][0].text
    assert "Traceback (most recent call last)" in results.faults[case("exp")][0].text


def test_inside_a_job_it_leaves_the_record_to_the_runner(tmp_path):
    env = {"BOT_RESULTS": str(tmp_path)}
    shown = run_bot("matrix", "-k", "test_gap", "--shard", "1/2", env=env).stdout
    assert "tests passed" in shown
    assert {path.name for path in tmp_path.iterdir()} == {"matrix.json", "matrix.log", "matrix.xml"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_never_passes_on_the_cpu(tmp_path):
    outcome = run_bot("matrix", "--device", "cuda", "--out", tmp_path, status=2)
    assert "error: CUDA was not run" in outcome.stderr
    assert not (tmp_path / "matrix/matrix.xml").exists()
    assert run_bot("triage", "--json", "--head", tmp_path, status=1).json["verdict"] == "incomplete"


def test_a_selection_of_nothing_is_an_error(tmp_path):
    outcome = run_bot("matrix", "-k", "no_such_operator", "--out", tmp_path, status=2)
    assert "No case matches" in outcome.stderr


def test_without_the_extra_it_gives_the_install_command(tmp_path):
    hidden = "import sys; sys.modules.update(torch=None, onnx=None, onnxruntime=None)"
    (tmp_path / "sitecustomize.py").write_text(hidden)
    outcome = run_bot("matrix", env={"PYTHONPATH": str(tmp_path)}, status=2)
    assert 'pip install "onnx-sync-bot[exporter]"' in outcome.stderr

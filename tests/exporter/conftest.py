import onnx
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

import exporter
from tests.support.exported import session


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def runtime_opset():
    """Call it to skip a test whose opset the installed onnx or onnxruntime lacks."""

    def require(opset):
        if opset > onnx.defs.onnx_opset_version():
            pytest.skip(f"onnx has no opset {opset}")
        try:
            session(exporter.export(torch.relu, torch.ones(1), opset_version=opset))
        except Fail:
            pytest.skip(f"onnxruntime does not load opset {opset}")

    return require

import model_tools
import onnx
import pytest


@pytest.fixture
def model():
    return onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18]>
        shift (float[3] x) => (float[3] y) <float[3] bias = {1, 2, 3}> {
            once = Add(x, bias)
            y = Add(once, bias)
        }
    """)


def test_model_is_valid(model):
    assert onnx.checker.check_model(model, full_check=True) is None


def test_input_names(model):
    assert model_tools.input_names(model) == ["x"]


def test_weight_bytes(model):
    assert model_tools.weight_bytes(model) == 12


def test_summary_counts_repeats(model):
    assert model_tools.summary(model) == {"Add": 2}

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch.ao import quantization

from exporter import ExportError, export
from tests.support.exported import check, op_types
from tests.support.resized import check_sizes, normal

pytestmark = pytest.mark.filterwarnings("ignore")
PAIR = ["QuantizeLinear", "DequantizeLinear"]
SCALES, ZEROS = torch.tensor([0.013, 0.021, 0.007]), torch.tensor([0, 3, 9], dtype=torch.int32)


@pytest.mark.parametrize(
    ("low", "high", "nodes"),
    [(-128, 127, PAIR), (0, 255, PAIR), (0, 127, ["Clip", *PAIR]), (-8, 7, ["Clip", *PAIR])],
)
def test_fake_quantization_is_a_pair_of_nodes(low, high, nodes):
    def quantized(x):
        return torch.fake_quantize_per_tensor_affine(x, 0.011, 3, low, high)

    assert op_types(check_sizes(quantized, [(40,)], [(90,)])) == nodes


@pytest.mark.parametrize("levels", [(-128, 127), (-127, 127), (0, 15), (0, 2**16 - 1)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_a_scale_for_each_channel(levels, dtype):
    def quantized(x):
        return torch.fake_quantize_per_channel_affine(x, SCALES, ZEROS, 1, *levels)

    check(quantized, normal(2, 3, 5).to(dtype))


def trained(version):
    model = nn.Sequential(quantization.QuantStub(), nn.Conv2d(2, 3, 3), quantization.DeQuantStub())
    model.qconfig = quantization.get_default_qat_qconfig("x86", version)
    model = quantization.prepare_qat(model)
    model(normal(4, 2, 5, 5))
    return model.eval()


@pytest.mark.parametrize("version", [0, 1], ids=["plain", "fused"])
def test_a_quantization_aware_model_quantizes_weights_and_activations(version):
    model = trained(version).apply(quantization.disable_observer)
    nodes = op_types(check(model, normal(1, 2, 5, 5)))
    assert [x for x in nodes if x != "Clip"] == [*PAIR, *PAIR, "Conv", *PAIR]


def test_an_observer_that_is_still_on_is_refused():
    with pytest.raises(ExportError, match="disable_observer"):
        export(trained(1), normal(1, 2, 5, 5))


def test_the_operators_of_a_converted_pt2e_model():
    ops, grid = torch.ops.quantized_decomposed, (0.02, 3, -128, 127, torch.int8)
    weight, bias = (normal(3, 8) * 40).to(torch.int8), torch.tensor([900, -70, 5]).int()

    def linear(x):
        return nn.functional.linear(
            ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *grid), *grid),
            ops.dequantize_per_channel(weight, SCALES, None, 0, -127, 127, torch.int8),
            ops.dequantize_per_tensor(bias, 0.001, 0, -(2**31), 2**31 - 1, torch.int32),
        )

    model = check(linear, normal(2, 8))
    assert op_types(model) == [*PAIR, "DequantizeLinear", "Gemm"]


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e5m2fnuz])
def test_float8_rounds_and_overflows_as_in_pytorch(dtype):
    x = torch.cat([normal(50) * 9, torch.tensor([1e-4, 460, -470, 6e4, 1e9, torch.nan])])
    check(lambda x: x.to(dtype)[1:].float(), x)


def test_float8_weights_take_one_byte_each():
    weight = normal(40, 40).to(torch.float8_e4m3fn)
    model = check(lambda x: x @ weight.t().float(), normal(2, 40))
    assert [len(x.raw_data) for x in model.graph.initializer] == [1600]
    with pytest.raises(ExportError, match="float8 needs opset_version=19"):
        export(lambda x: x @ weight.float(), normal(2, 40), opset_version=18)

import onnx
import pytest
import torch

from tests.support.exported import check
from tests.support.resized import awkward, check_sizes

SCANS = [torch.cumsum, torch.cumprod, torch.cummax, torch.cummin, torch.logcumsumexp]


@pytest.mark.parametrize("scan", SCANS)
def test_scans_at_other_lengths(scan):
    sizes = [(3, 5), (2, 33), (4, 1), (2, 0)]
    check_sizes(lambda x: (scan(x, 0), scan(x, -1)), *([size] for size in sizes))


@pytest.mark.parametrize("scan", SCANS)
def test_scans_of_ties_nan_and_infinities(scan):
    check(lambda x: scan(x, 1), awkward(40, 6))


def test_a_long_running_sum_does_not_drift():
    check(lambda x: x.cumsum(0), torch.full((500_000,), 0.1))


@pytest.mark.parametrize("opset", [20, min(26, onnx.defs.onnx_opset_version())])
def test_a_zero_comes_before_the_overflow_that_it_prevents(opset):
    check(lambda x: x.cumprod(0), torch.tensor([0.0] + [1e30] * 40), opset_version=opset)


def test_integer_scans_are_exact_and_widen():
    x = torch.tensor([2**31 - 1, 2**31 - 3, 1], dtype=torch.int32)
    check(lambda x: (x.cumsum(0), x.cumprod(0), (x > 1).cumsum(0), (x > 1).cummin(0)), x)

"""The graph follows Python's floats, PyTorch's shared memory and a `symbolic`'s real sizes."""

import math

import pytest
import torch
from torch.nn import functional as F

from exporter import ExportError, export
from tests.support.exported import check, run
from tests.support.resized import check_sizes, normal


def test_float_arithmetic_on_sizes_rounds_as_python_does():
    def program(x):
        n = x.shape[0]
        return x.new_ones(math.ceil(n * 0.1 * 3)), x.new_ones(int((n * 0.7 + 1) * 10))

    check_sizes(program, [(7,)], *([(n,)] for n in range(1, 130)))


def test_a_number_from_data_may_be_nan():
    def program(x):
        total, ones = x.sum().item(), torch.ones(2)
        least = min(total, 1.0, -x[1].item())
        return ones if total != total else x, ones * max(1.0, total), ones * least

    check(program, normal(2), also=[(torch.tensor([1, x]),) for x in (math.nan, 5.0, -5.0)])


def test_a_write_to_a_reshaped_slice_stops_where_it_would_reach_the_source():
    def program(x):
        y = x * 1
        y[:, :3].reshape(-1).zero_()
        return y

    model = check_sizes(program, [(2, 6)], [(2, 4)])
    with pytest.raises(Exception, match="requires"):
        run(model, normal(2, 3))


def test_a_write_that_depends_on_a_kernels_layout_is_compared():
    def program(x):
        y = F.scaled_dot_product_attention(*[x.transpose(1, 2)] * 3)
        y.transpose(1, 2).reshape(2, 3, -1).mul_(2)
        return y

    with pytest.raises(ExportError, match="differs"):
        export(program, normal(2, 3, 4, 8))


class Positions(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return torch.zeros(1, 2, dtype=torch.int64)

    @staticmethod
    def symbolic(g, x):
        return g.op("NonZero", x)


def test_a_placeholder_does_not_fix_a_size_that_the_data_decides():
    def program(x):
        found = Positions.apply(x)
        return x[found[0]].sum() / found.shape[1]

    (result,) = run(export(program, torch.tensor([0.0, 1, 1])), torch.tensor([1.0, 2, 6]))
    assert result == 3


@pytest.mark.parametrize("options", [{"training": True}, {"dynamic_axes": {"input": 0}}])
def test_an_option_of_the_wrong_type_is_refused(options):
    with pytest.raises(ExportError, match="must be a"):
        export(torch.nn.ReLU(), normal(2), **options)

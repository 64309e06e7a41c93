"""At a dynamic size of 0, a model is right, or stops in a check before its runtime can crash."""

import pytest
from torch import nn
from torch.nn import functional as F

from exporter import export
from tests.support.exported import run
from tests.support.resized import check_sizes, normal


@pytest.mark.parametrize(
    ("layer", "axis"),
    [
        (nn.LSTM(4, 3), 1),
        (nn.GRU(4, 3), 0),
        (nn.GRU(4, 3, batch_first=True), 0),
        (nn.InstanceNorm1d(6), 2),
        (nn.GroupNorm(2, 6), 2),
    ],
    ids=str,
)
def test_kernels_that_would_crash_are_never_reached(layer, axis):
    x = normal(5, 6, 4)
    model = export(lambda x: layer(x * 2), x, dynamic_shapes=({axis: "n"},))
    with pytest.raises(Exception, match="requires"):
        run(model, x.narrow(axis, 0, 0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.cross_entropy(x, x.softmax(1)),
        lambda x: (x.sum(1), x.mean(1), x.prod(1), x.logsumexp(1), (x > 0).any(1)),
        lambda x: (x.sort(1), x.amax(0), x.argmax(0), x @ x.T),
    ],
)
def test_results_over_no_elements(function):
    check_sizes(function, [(3, 4)], [(3, 0)])

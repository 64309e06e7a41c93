"""At a dynamic size of 0, a model is right, or stops in a check before its runtime can crash."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from exporter import export
from tests.support.exported import check, run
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


SHORT_CUTS = {
    "addmv": lambda x: torch.addmv(torch.ones(1), x.T, x[:, 0], beta=2),
    "unshuffle": lambda x: F.pixel_unshuffle(x.view(x.shape[0], 1, 2, 2), 2),
    "attention": lambda x: F.scaled_dot_product_attention(
        torch.ones(1, 3, 4), *[x.expand(5, -1, 4)] * 2
    ),
    "margin": lambda x: F.multi_margin_loss(x, (x[:, 0] > 0).long()),
    "multilabel": lambda x: F.multilabel_margin_loss(x, (x > 0).long() * 2 - 1),
}


@pytest.mark.parametrize("name", SHORT_CUTS)
def test_a_graph_stops_where_pytorch_takes_a_short_cut(name):
    model = check_sizes(SHORT_CUTS[name], [(3, 4)], [(1, 4)])
    with pytest.raises(Exception, match="requires"):
        run(model, normal(0, 4))


@pytest.mark.parametrize("name", ["addmv", "unshuffle", "attention"])
def test_an_empty_example_takes_the_short_cut_too(name):
    check(SHORT_CUTS[name], normal(0, 4))

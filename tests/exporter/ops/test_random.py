import pytest
import torch
from torch.nn import functional as F

import exporter
from tests.support.exported import run

COUNT = 40_000
WEIGHTS = torch.tensor([0.1, 0.0, 0.6, 0.3])
DRAWS = {
    "rand": torch.rand_like,
    "difference": lambda x: torch.rand_like(x) - torch.rand(x.shape),
    "half": lambda x: torch.rand_like(x, dtype=torch.float16),
    "randn": lambda x: torch.randn(x.shape),
    "normal": lambda x: torch.normal(x + 3, 2.0),
    "uniform": lambda x: x.clone().uniform_(-2, 5),
    "randint": lambda x: torch.randint(-3, 4, x.shape),
    "wide randint": lambda x: torch.randint_like(x, 2**60, dtype=torch.int64),
    "random": lambda x: x.byte().random_(),
    "bernoulli": lambda x: torch.bernoulli(x + 0.3),
    "exponential": lambda x: x.clone().exponential_(3),
    "geometric": lambda x: x.clone().geometric_(0.2),
    "cauchy": lambda x: x.clone().cauchy_(1, 2),
    "log_normal": lambda x: x.clone().log_normal_(),
    "dropout": lambda x: F.dropout(x + 1, 0.25),
    "rrelu": lambda x: F.rrelu(x - 1, training=True),
    "multinomial": lambda x: WEIGHTS.multinomial(x.shape[0], replacement=True),
    "second choice": lambda x: (WEIGHTS + x[:, None]).multinomial(2)[:, 1],
}


def drawn(function):
    model = exporter.export(function, torch.zeros(5), dynamic_shapes=({0: "count"},))
    return run(model, [torch.zeros(COUNT)])[0]


@pytest.mark.parametrize("name", DRAWS)
def test_draws_follow_pytorchs_distribution(name):
    actual, expected = drawn(DRAWS[name]), DRAWS[name](torch.zeros(COUNT))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    marks = torch.cat([actual, expected]).double()
    first, second = (torch.searchsorted(x.double().sort()[0], marks) for x in (actual, expected))
    # By chance, Kolmogorov's distance exceeds this less than once in ten billion runs.
    assert (first - second).abs().max() / COUNT < 0.025


def test_a_permutation_holds_each_number_once():
    order = drawn(lambda x: torch.randperm(x.shape[0]))
    assert order.sort()[0].equal(torch.arange(COUNT))
    assert not order.equal(torch.arange(COUNT))


def test_half_precision_draws_stay_below_one():
    assert drawn(DRAWS["half"]).max() < 1


def test_two_draws_do_not_begin_with_the_same_number():
    def gaps(x):
        draws = torch.cat([torch.rand_like(x) for _ in range(6)])
        return draws.diff().abs().max()

    assert run(exporter.export(gaps, torch.ones(1)), torch.ones(1))[0] > 0.01

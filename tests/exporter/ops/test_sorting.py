import pytest
import torch

from tests.support.exported import check
from tests.support.resized import awkward, check_sizes, normal

FLOATS = [torch.float32, torch.float64, torch.float16]
STATISTICS = {
    "sort": lambda x: (x.sort(), x.sort(0, descending=True)),
    "topk": lambda x: (x.topk(1), x.topk(x.shape[1] // 2 + 1, largest=False)),
    "kthvalue": lambda x: x.kthvalue(1, keepdim=True),
    "median": lambda x: (x.median(), x.median(1), x.nanmedian(0)),
    "mode": lambda x: x.round().mode(1)[0],
    "quantile": lambda x: (x.quantile(0.3), x.nanquantile(torch.tensor([0, 0.6, 1]), 1, True)),
    "unique": lambda x: x.round().unique(return_inverse=True, return_counts=True),
    "unique rows": lambda x: x.sign().unique(dim=1, return_inverse=True, return_counts=True),
    "consecutive": lambda x: x.sign().unique_consecutive(return_inverse=True, return_counts=True),
    "histogram": lambda x: (x.histc(5), x.histogram(4, density=True)),
    "bincount": lambda x: (x.flatten().abs() * 3).long().bincount(x.flatten(), minlength=2),
    "searchsorted": lambda x: (
        torch.searchsorted(x.sort()[0], -x),
        torch.bucketize(x, x[0].sort()[0]),
    ),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_at_other_sizes(name):
    check_sizes(STATISTICS[name], [(3, 6)], [(2, 17)], [(4, 1)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_is_larger_than_infinity_and_ties_keep_their_order(dtype):
    x = awkward(30, 7, dtype=dtype)
    x[:, 3] = torch.finfo(dtype).max

    def statistics(x):
        sorts = x.sort(stable=True), x.sort(stable=True, descending=True)
        return sorts, x.topk(3)[0], x.kthvalue(6)[0], x.median(1), x.nanmedian(1), x.median()

    check(statistics, x)


def test_large_integers_sort_exactly():
    x = torch.tensor([2**62 + 1, -(2**63), 2**62, 2**63 - 1, 2**62 + 1])
    check(lambda x: (x.sort(stable=True), x.unique(), x.median(), x.mode()), x)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles_with_nan(method):
    x = normal(6, 5).where(normal(6, 5) < 0.7, torch.nan)
    x[0] = torch.nan

    def quantiles(x, q):
        return [f(x, q, 1, interpolation=method) for f in (torch.quantile, torch.nanquantile)]

    check(quantiles, x, torch.tensor([0, 0.125, 0.5, 1]))


def test_every_nan_is_unique():
    check(lambda x: x.unique(return_counts=True), awkward(40))


@pytest.mark.parametrize("right", [False, True])
def test_searching_among_ties_nan_and_infinities(right):
    check(lambda a, x: torch.searchsorted(a, x, right=right), awkward(21).sort()[0], awkward(50))


def test_values_on_the_edges_of_bins():
    x = torch.arange(101) * 0.01
    check(
        lambda x: (
            x.histogram(10),
            x.histogram(20, range=(0.1, 0.9)),
            x.histc(10),
            x.histc(7, 0, 0.7),
        ),
        x,
    )

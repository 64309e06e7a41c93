import itertools

import pytest
import torch
from torch.nn import functional as F

from tests.support.exported import check
from tests.support.resized import awkward, check_sizes, normal

MODES = ["sum", "mean", "max"]
WEIGHT = normal(6, 3)
# Empty bags at the start, in the middle and at the end, and a bag of nothing but padding.
BAGS = [
    (torch.tensor([1, 2, 4, 5]), torch.tensor([0, 2, 2, 4])),
    (torch.tensor([2, 2, 5, 5, 0, 3, 3]), torch.tensor([0, 0, 2, 4, 5, 7])),
    (torch.tensor([3]), torch.tensor([0, 1])),
]


@pytest.mark.parametrize(
    ("mode", "padding", "has_last"), list(itertools.product(MODES, [None, 2, -1], [False, True]))
)
def test_padding_and_empty_bags(mode, padding, has_last):
    bag = torch.nn.EmbeddingBag.from_pretrained(
        WEIGHT, mode=mode, padding_idx=padding, include_last_offset=has_last
    )
    check_sizes(bag, *BAGS)


@pytest.mark.parametrize("name", ["_embedding_bag", "_embedding_bag_forward_only", "embedding_bag"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
def test_all_four_outputs(name, dtype):
    def bags(weight, indices, offsets):
        return [
            getattr(torch, name)(weight, indices, offsets, False, mode, False, None, last, padding)
            for mode, last, padding in itertools.product(range(3), [False, True], [-1, 2])
        ]

    check_sizes(bags, *([WEIGHT, *(x.to(dtype) for x in bag)] for bag in BAGS))


@pytest.mark.parametrize("padding", [None, -4])
def test_per_sample_weights(padding):
    def bags(indices, offsets, scales):
        return F.embedding_bag(
            indices, WEIGHT, offsets, mode="sum", per_sample_weights=scales, padding_idx=padding
        )

    check_sizes(bags, *([indices, offsets, indices.shape] for indices, offsets in BAGS))


@pytest.mark.parametrize("mode", MODES)
def test_two_dimensional_indices(mode):
    calls = [[torch.arange(m * n).view(m, n) % 6] for m, n in [(2, 3), (5, 2), (1, 1)]]
    check_sizes(lambda x: F.embedding_bag(x, WEIGHT, mode=mode, padding_idx=0), *calls)


@pytest.mark.parametrize("mode", MODES)
def test_nan_and_infinities_in_the_table(mode):
    def bags(weight):
        return F.embedding_bag(BAGS[1][0], weight, BAGS[1][1], mode=mode, padding_idx=0)

    check(bags, awkward(6, 40))


def test_no_indices_at_all():
    empty = (torch.zeros(0, dtype=torch.int64), torch.tensor([0, 0]))
    check_sizes(lambda x, offsets: F.embedding_bag(x, WEIGHT, offsets), BAGS[0], empty)

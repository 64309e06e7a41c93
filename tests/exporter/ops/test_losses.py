import pytest
import torch
from torch.nn import functional as F

from tests.support.exported import check, run
from tests.support.resized import check_sizes, normal

REDUCTIONS = ["none", "mean", "sum"]


def labels(*shape):
    return (normal(*shape).abs() * 100).long() % 4


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_cross_entropy_with_weights_smoothing_and_ignored_classes(reduction):
    def losses(x, target, weight):
        options = {"ignore_index": 2, "reduction": reduction}
        return [
            F.cross_entropy(x, target, weight.abs(), **options),
            F.cross_entropy(x, target, label_smoothing=0.1, **options),
        ]

    calls = [[(n, 4, m), labels(n, m), (4,)] for n, m in [(3, 5), (6, 2), (1, 1)]]
    check_sizes(losses, *calls, [(2, 4, 3), torch.full((2, 3), 2), (4,)])


def test_an_ignored_row_may_be_infinite():
    check(F.nll_loss, torch.tensor([[-torch.inf, 0], [-1, -2]]), torch.tensor([-100, 1]))


def test_a_negative_class_fails_as_it_does_in_pytorch():
    model = check(F.nll_loss, normal(2, 3), torch.tensor([0, 1]))
    with pytest.raises(Exception, match="GatherElements"):
        run(model, (normal(2, 3), torch.tensor([0, -1])))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_margin_losses_at_other_sizes(reduction):
    def losses(x, target):
        return [
            F.multi_margin_loss(x, target[:, 0], p=2, reduction=reduction),
            F.multilabel_margin_loss(x, target - 1, reduction=reduction),
        ]

    check_sizes(losses, *([(n, m), labels(n, m)] for n, m in [(3, 5), (6, 4), (1, 7)]))


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_ctc_with_repeats_empty_targets_and_too_few_steps(reduction):
    def losses(x, targets, steps, lengths):
        joined = targets[torch.arange(targets.shape[1]) < lengths[:, None]]
        return [
            F.ctc_loss(x.log_softmax(2), t, steps, lengths, reduction=reduction, zero_infinity=zero)
            for t, zero in [(targets, False), (joined, True)]
        ]

    tensor = torch.tensor
    check_sizes(
        losses,
        [(6, 2, 4), tensor([[1, 1, 2], [3, 2, 0]]), tensor([6, 4]), tensor([3, 2])],
        [(9, 3, 4), tensor([[2, 2], [1, 3], [3, 1]]), tensor([2, 9, 5]), tensor([2, 0, 1])],
    )


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, float("inf")])
def test_distances_at_other_sizes(p):
    calls = [(4, 3), (2, 5, 3)], [(30, 6), (3, 2, 6)], [(1, 2), (1, 1, 2)]
    check_sizes(lambda x, y: (torch.cdist(x, y + 1, p), F.pdist(x, p)), *calls)


def test_near_points_far_from_the_origin():
    check(lambda x: (torch.cdist(x, x), F.pdist(x)), normal(5, 3) * 0.01 + 10_000)

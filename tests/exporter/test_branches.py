"""Python branches on sizes and on data: both sides are exported, and only what differs is in If."""

import random

import pytest
import torch
from torch.nn import functional

from exporter import ExportError, export
from tests.support.exported import check, op_types, run

ROWS = ({0: "n"},)
X = torch.tensor([[1.0, -2.0, 3.0], [-4.0, 5.0, 6.0]])


def rows(n, columns=4):
    return (torch.randn(n, columns),)


@pytest.mark.parametrize("example", [1, 3, 6])
@pytest.mark.parametrize(
    "test",
    [lambda n: n > 4, lambda n: n == 1, lambda n: n % 2 == 0, lambda n: n // 2 > 1],
    ids=["large", "one", "even", "half"],
)
def test_both_sides_of_a_branch_on_a_size(test, example):
    def program(x):
        return x.cos() if test(x.shape[0]) else x.sin()

    check(program, *rows(example), also=map(rows, range(1, 8)), dynamic_shapes=ROWS)


def test_a_branch_far_from_the_example():
    check(lambda x: x + 1 if len(x) < 9999 else x, *rows(3), also=[rows(9999)], dynamic_shapes=ROWS)


def test_a_branch_hidden_behind_a_harmless_one():
    def program(x):
        return -x if x.shape[0] == 1 and x.shape[1] > x.shape[0] + 8 else x

    others = [rows(1, 9), rows(1, 10), rows(2, 20)]
    check(program, *rows(3), also=others, dynamic_shapes=({0: "n", 1: "m"},))


@pytest.mark.parametrize("example", [1, 3])
def test_a_side_that_relies_on_a_size_of_one(example):
    def program(x):
        return x.view(4) + 1 if x.shape[0] == 1 else x.sum(0)

    check(program, *rows(example), also=map(rows, [1, 2, 5]), dynamic_shapes=ROWS)


def test_the_layers_around_a_branch_stay_outside_it():
    first, second = torch.nn.Linear(4, 300), torch.nn.Linear(300, 4)

    def program(x):
        hidden = first(x)
        return second(hidden.relu() if len(x) > 4 else hidden.tanh())

    model = check(program, *rows(3), also=[rows(5)], dynamic_shapes=ROWS)
    assert [x for x in op_types(model) if x in ("Gemm", "If")] == ["Gemm", "If", "Gemm"]
    assert sum(len(x.raw_data) > 4000 for x in model.graph.initializer) == 2


def test_min_max_and_padding_need_no_if():
    def program(x):
        if extra := -x.shape[0] % 4:
            x = functional.pad(x, (0, 0, 0, extra))
        return x.cumsum(0).cos().flip(0)[: min(x.shape[0], 6)] * max(x.shape[0], 5)

    model = check(program, *rows(3), also=map(rows, range(1, 10)), dynamic_shapes=ROWS)
    assert "If" not in op_types(model)


def test_a_side_that_cannot_be_exported_fails_at_run_time_after_a_warning():
    def program(x):
        return x if len(x) < 9 else torch.from_numpy(x.numpy())

    with pytest.warns(UserWarning, match="fails unless n < 9 .*needs the value of a tensor"):
        model = check(program, *rows(3), also=[rows(8)], dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="requires n < 9"):
        run(model, rows(9))


def test_sizes_past_the_limit_on_paths_fail_at_run_time():
    def program(x):
        steps = 0
        while steps < len(x):
            steps += 1
        return x * steps

    with pytest.warns(UserWarning, match="more than 32 paths"):
        model = check(program, *rows(3), also=[rows(1), rows(9)], dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="requires"):
        run(model, rows(99))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x[: int(x.max())] if x.max().item() > 2 else x,
        lambda x: x * 2 if not x.max().item() > 2 else x.nan_to_num(),
        lambda x: x if torch.equal(x, x.abs()) else -x,
        lambda x: x if x.relu().sum() else x - 1,
        lambda x: y.mean() if (y := x[x > 0]).numel() else x.sum(),
        lambda x: x if 5 in x else -x,
        lambda x: x + 1 if x.min() > 0 or x.max() < 0 else x,
    ],
)
def test_both_sides_of_a_branch_on_data(program):
    others = [-X, X.abs(), -X.abs(), X * 0, X.where(X > 0, torch.nan)]
    check(program, X, also=[(x,) for x in others])


def test_assertions_on_data_are_checked_at_run_time():
    def program(x):
        for _ in range(3):
            assert (x >= 0).all()
            if x.isinf().any():
                raise ValueError("too large")
            x = x.sqrt()
        return x

    model = check(program, X.abs(), also=[(X * X,)])
    assert "If" not in op_types(model)
    for bad in (X, X.abs() / 0):
        with pytest.raises(Exception, match="requires"):
            run(model, bad)
    with pytest.raises(ExportError, match="real tensors, the model raised AssertionError"):
        export(program, X)


def test_both_sides_of_a_branch_share_earlier_random_numbers():
    def program(x):
        noise = torch.randn_like(x)
        return noise, noise.abs() if noise.sum() > 0 else -noise.abs()

    noise, result = run(export(program, X), X)
    assert torch.equal(result, noise.abs() * noise.sum().sign())


STEPS = [
    "x = x + y.sum(0)",
    "x = x.sin() * 2",
    "x = x @ w",
    "x = x.flip(0).cumsum(0)",
    "x = torch.cat([x, y])",
    "x = x[: len(x) // 2 + 1]",
    "y = y - x.mean()",
    "y = x.t().softmax(0).t()",
    "x, y = y, x",
    "x = torch.cond(x.sum() > 0, torch.cos, torch.neg, (x,))",
]
TESTS = ["len(x) > 3", "len(y) % 2", "len(x) == len(y)", "len(y) == 1", "x.sum() > 0.123"]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_with_branches(seed):
    rng, lines = random.Random(seed), []
    for _ in range(2):
        before, then, otherwise = ("; ".join(rng.choices(STEPS, k=k)) for k in (2, 2, 1))
        lines += [before, f"if {rng.choice(TESTS)}: {then}", f"else: {otherwise}"]
    lines += [*rng.choices(STEPS, k=3), "return x, y"]
    source = "\n    ".join(["def program(x, y):", *lines])
    print(source)
    namespace = {"torch": torch, "w": torch.randn(4, 4)}
    exec(source.replace("torch.cond(", "choose("), namespace)
    namespace["choose"] = choose
    others = [rows(n) + rows(m) for n in range(1, 6) for m in range(1, 6)]
    shapes = ({0: "n"}, {0: "m"})
    check(namespace["program"], *rows(3), *rows(2), also=others, dynamic_shapes=shapes)


def choose(flag, then, otherwise, operands):
    """`torch.cond`, without the compiler that it starts outside an export."""
    if torch.onnx.is_in_onnx_export():
        return torch.cond(flag, then, otherwise, operands)
    return (then if flag else otherwise)(*operands)

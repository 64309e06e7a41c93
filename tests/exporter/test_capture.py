"""Inputs, outputs, state, control flow and refusals."""

import collections

import numpy as np
import pytest
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim

from exporter import ExportError, export
from tests.support.exported import assert_matches, check, op_types, run

F = torch.nn.functional
X = torch.tensor([[1.0, -2.0, 3.0], [-4.0, 5.0, 6.0]])


def names(infos):
    return [info.name for info in infos]


def test_keyword_and_nested_inputs_and_outputs():
    Pair = collections.namedtuple("Pair", "left right")

    def program(batch, pair, *, scale, unused, offset=None):
        return {"sum": batch["a"] + batch["b"][0] * scale, "rest": (pair.right - offset, None)}

    args = ({"a": X, "b": [X + 1, 3]}, Pair(X, X * 2))
    model = check(program, *args, kwargs={"scale": 2, "offset": X + 5, "unused": X + 6})
    inputs = ["batch_a", "batch_b_0", "pair_0", "pair_1", "offset", "unused"]
    assert (names(model.graph.input), names(model.graph.output)) == (inputs, ["sum", "rest_0"])


def test_given_names_come_first():
    model = export(lambda x, y: (x, x, y), (X, X), input_names=["y"], output_names=["first"])
    assert names(model.graph.input) == ["y", "y_1"]
    assert names(model.graph.output) == ["first", "output_1", "output_2"]
    assert_matches(model, lambda x, y: (x, x, y), (X, X + 1))


def test_writes_to_inputs_are_seen_but_change_nothing_real():
    def program(x):
        row = x[0]
        x += 1
        return row * 2, x

    x = X.clone()
    model = export(program, x)
    assert torch.equal(x, X)
    assert_matches(model, program, (X,))


def test_a_write_to_inputs_that_share_memory_is_refused():
    with pytest.raises(ExportError, match="shares memory"):
        export(lambda x, row: x.add_(1) + row, (X, X[0]))


def test_constants_may_steer_python():
    flag, table = torch.tensor(True), np.arange(3, dtype=np.float32)

    def program(x):
        count = sum(torch.arange(3).tolist())
        return x * count + torch.from_numpy(table) if flag else x

    assert op_types(check(program, X)) == ["Mul", "Add"]


def test_complex_tensors_are_pairs():
    def rotate(z, angles):
        z = z.clone()
        z.imag[0] = 1
        return (z * torch.polar(torch.ones_like(angles), angles)).conj().t()[1:] / (2 + 1j)

    model = check(rotate, torch.complex(X, X + 1), X)
    assert [d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim] == [2, 3, 2]


def endless(x):
    while x.abs().sum() < 100:
        x = x * 2
    return x


def swallows(x):
    try:
        return torch.from_numpy(x.numpy())
    except Exception:
        return x


@pytest.mark.parametrize(
    "program",
    [
        lambda x: torch.from_numpy(x.numpy() + 1),
        lambda x: [row + 1 for row in x[x > 0]],
        lambda x: x if x.sum() > 0 else x[0],
        lambda x: x if x.sum() > 0 else torch.from_numpy(x.numpy()),
        lambda x: [x, -x][(x > 0).any()],
        endless,
        swallows,
    ],
)
def test_python_that_needs_values_is_refused(program):
    with pytest.raises(ExportError, match="needs the value of a tensor") as caught:
        export(program, X)
    assert caught.value.location.file == __file__


def test_a_refusal_names_the_operator_and_the_line():
    def program(x):
        return torch.hash_tensor(x)

    with pytest.raises(ExportError) as caught:
        export(program, X)
    line = program.__code__.co_firstlineno + 1
    assert str(caught.value) == (
        "cannot export aten::hash_tensor: it has no lowering\n"
        f"  at {__file__}:{line}: return torch.hash_tensor(x)"
    )


def test_an_error_in_the_model_is_reported_as_its_own():
    with pytest.raises(ExportError, match="the model raised KeyError: 'gone'"):
        export(lambda x: {}["gone"], X)


class Branching(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(3, 3)

    def forward(self, x):
        x = torch.cond(x.sum() > 0, lambda t: self.linear(t), lambda t: t[:1] * 2, (x,))
        return x.relu()


class Doubling(torch.nn.Module):
    def forward(self, x):
        return torch.while_loop(
            lambda count, t: t.abs().sum() < 100,
            lambda count, t: (count + 1, t * 2),
            (torch.tensor(0), x),
        )


def doubled(x):
    count = torch.tensor(0)
    while x.abs().sum() < 100:
        count, x = count + 1, x * 2
    return count, x


def test_cond():
    module = Branching()
    model = export(module, X, dynamic_shapes=({0: "n"},))
    for x in (X, -X, torch.ones(5, 3)):
        assert_matches(
            model, lambda x: (module.linear(x) if x.sum() > 0 else x[:1] * 2).relu(), (x,)
        )


def test_cond_on_a_size():
    def program(x):
        return torch.cond(x.shape[0] > 2, torch.sin, torch.cos, (x,))

    check(program, X, also=[(torch.ones(4, 3),)], dynamic_shapes=({0: "n"},))


def test_while_loop():
    model = export(Doubling(), X, dynamic_shapes=({0: "n"},))
    for x in (X, X * 100, torch.ones(1, 3)):
        assert_matches(model, doubled, (x,))


def test_scan_and_map():
    def program(x):
        last, totals = scan(lambda c, row: (c * 0.5 + row, c + row), torch.zeros(3), x)
        return last, totals, map_rows(lambda r: r.cumsum(0), x)

    def expected(x):
        states = [torch.zeros(3)]
        for row in x:
            states.append(states[-1] * 0.5 + row)
        return states[-1], torch.stack(states[:-1]) + x, x.cumsum(1)

    model = export(program, X, dynamic_shapes=({0: "n"},))
    for rows in (1, 2, 5):
        assert_matches(model, expected, (torch.randn(rows, 3),))


def test_a_branch_may_not_write_outside_itself():
    with pytest.raises(ExportError, match="writes to a tensor from outside"):
        export(lambda x: torch.cond(x.sum() > 0, lambda: x.add_(1), lambda: x + 1), X)


class Scaled(torch.nn.Linear):
    def forward(self, x, *, scale):
        with torch.no_grad():
            rows = x.reshape(x.shape[0] * 3)
        return super().forward(x) * scale, rows


def test_an_exported_program_keeps_its_dynamic_sizes():
    module, kwargs = Scaled(3, 2), {"scale": torch.tensor(2.0)}
    shapes = {"x": {0: Dim("n")}, "scale": None}
    model = export(torch.export.export(module, (X,), kwargs, dynamic_shapes=shapes))
    assert_matches(model, module, (torch.randn(5, 3),), {"scale": torch.tensor(3.0)})


def test_an_exported_program_with_control_flow():
    model = export(torch.export.export(Doubling(), (X,)))
    assert_matches(model, doubled, (X / 7,))


def test_a_compiled_module_is_exported_as_its_original():
    module = torch.nn.Linear(3, 2)
    assert_matches(export(torch.compile(module, backend="eager"), X), module, (X,))


def test_integers_stay_exact_past_float64():
    def program(x):
        return x.sum(), x.prod(), x // 3, x % 7, x.fmod(5), x**2, x >> 2, x.amax(), x.argmin()

    x = torch.tensor([2**61 + 1, 2**61 - 3, -(2**53) - 1])
    assert [y.tolist() for y in run(export(program, x), x)] == [y.tolist() for y in program(x)]


def test_nan_wins_reductions():
    x = torch.tensor([[1.0, torch.nan, 3.0], [torch.inf, 0.0, -torch.inf]])
    check(lambda x: (x.max(), x.min(1), x.argmax(), x.logsumexp(1), x.sign(), x.clamp(0, 1)), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_patterns_that_runtimes_fuse(dtype):
    def program(m, v):
        products = m.t() @ v, v @ (m + 1).t(), (m + 2).t() @ m, ((m + 3).t() * 2) @ v
        return products, F.silu(m), F.avg_pool2d(F.pad(m[None], (1, 1, 1, 1)), 2)

    check(program, torch.randn(3, 3, dtype=dtype), torch.randn(3, dtype=dtype))

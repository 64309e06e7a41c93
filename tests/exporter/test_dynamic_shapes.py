import math

import pytest
import torch
from torch.export import Dim

from exporter import ExportError, export
from tests.support.exported import check, op_types, run

ROWS = ({0: "n"},)


def rows(n):
    return (torch.randn(n, 4),)


def dims(info):
    return [d.dim_param or d.dim_value for d in info.type.tensor_type.shape.dim]


def written(x, row):
    x[row] = 7
    x[x[0, 1] > 0] = 3
    x[row:, 1] += 1
    x[row, :row] = -x[0, 0]
    return x


def chunks(x):
    return torch.nn.functional.pad(x, (0, 0, 0, (4 - len(x) % 4) % 4)).view(-1, 4, 4)


PROGRAMS = {
    "clamped slice": lambda x: x[:3].mean(0),
    "slice from the end": lambda x: x[-3:].sum() / x[-3:].shape[0],
    "shifted slices": lambda x: x[1:] - x[:-1],
    "slice by size": lambda x: x[x.shape[0] // 2 :: 2],
    "write to a clamped slice": lambda x: x.clone()[2:4].zero_().sum() + x,
    "size as a number": lambda x: x * x.shape[0] ** -0.5,
    "size as a tensor": lambda x: torch.tensor([x.shape[0], 2]) + torch.tensor(x.shape[0]),
    "size as an output": lambda x: (x, x.shape[0] * 2),
    "arange": lambda x: (torch.arange(x.shape[0], 0, -2), torch.arange(0.0, x.shape[0], 0.5)),
    "linspace": lambda x: torch.linspace(-1, 1, steps=x.shape[0]),
    "transposed reshape": lambda x: x.t().reshape(2, -1).contiguous(),
    "pad to a multiple": lambda x: torch.nn.functional.pad(x, (0, 0, 0, -x.shape[0] % 4)),
    "mask": lambda x: (x[x > 0], x[x[:, 0] > 0].sum(0), x.masked_select(x < 0).flip(0)),
    "nonzero": lambda x: torch.zeros((x > 0).nonzero().shape[0] + 1),
    "repeat by data": lambda x: x.repeat_interleave((x[:, 0] > 0).long() + 1, 0),
    "slice by data": lambda x: x[: (x[:, 0] > 0).sum()],
    "select by data": lambda x: x[x[:, 0].argmax()],
    "write at a computed place": lambda x: written(x.clone(), x[:, 0].argmax()),
    "len": lambda x: x.reshape(len(x), 2, 2) * len(x[x > 0]),
    "int and float": lambda x: torch.ones(int(x.shape[0] * 1.5)) * float(x.shape[0]),
    "math": lambda x: x / math.sqrt(x.shape[0]) + math.log(x.shape[0]) * math.pow(len(x), 2),
    "min and max": lambda x: x.topk(min(3, x.shape[0]), 0)[0] * max(x.shape),
    "size through a tensor": lambda x: x.view(torch.div(len(x) * 4, 2, rounding_mode="trunc"), 2),
    "chunks of a padded size": lambda x: torch.einsum("abc,adc->abd", *[chunks(x)] * 2),
    "divmod": lambda x: torch.tensor(divmod(x.shape[0], 3)),
    "isinstance": lambda x: x / x.shape[0] if isinstance(x.shape[0], int) else x,
    "int of data": lambda x: x[: int((x[:, 0] > 0).sum())] * float(x.max()),
    "slice past the start": lambda x: x[x.shape[0] - 5 :],
    "is_contiguous": lambda x: x.t() * (1 if x.t().is_contiguous() else 2),
    "item": lambda x: x * x.max().item(),
    "expand unless one": lambda x: x[:1].expand(x.shape) if x.shape[0] != 1 else x[:1],
    "harmless branch": lambda x: x * (2 if x.shape[0] > 1 and x.ndim == 3 else 3),
}


@pytest.mark.parametrize("example", [1, 5])
@pytest.mark.parametrize("name", PROGRAMS)
def test_right_at_every_size(name, example):
    check(PROGRAMS[name], *rows(example), also=map(rows, [1, 2, 3, 8]), dynamic_shapes=ROWS)


@pytest.mark.parametrize("dim", ["n", Dim("n"), Dim("n", min=2, max=9), Dim.AUTO, Dim.DYNAMIC])
def test_every_kind_of_dimension(dim):
    check(lambda x: x.flatten(), *rows(3), also=[rows(7)], dynamic_shapes={"x": [dim, Dim.STATIC]})


def test_derived_dimensions_and_their_names():
    n = Dim("n")
    model = check(
        lambda y, x: y[1::2] + x,
        *rows(7),
        *rows(3),
        also=[rows(11) + rows(5)],
        dynamic_shapes=({0: 2 * n + 1}, {0: n}),
    )
    assert [dims(x) for x in model.graph.input] == [["2*n + 1", 4], ["n", 4]]


def test_full_with_a_run_time_value_and_a_dynamic_shape():
    def fill(x, value):
        return torch.full(x.shape, value), torch.full_like(x, value.item(), dtype=torch.int32)

    other = (*rows(6), torch.tensor(-7.5))
    check(fill, *rows(2), torch.tensor(1.5), also=[other], dynamic_shapes=(*ROWS, None))


@pytest.mark.parametrize(
    "program",
    [
        lambda x: x.view(2, 6),
        lambda x: x + torch.ones(3, 4),
        lambda x: sum(x[i] for i in range(x.shape[0])),
        lambda x: torch.stack(x.unbind(0)),
    ],
    ids=["view", "broadcast", "range", "unbind"],
)
def test_a_fixed_dimension_is_refused(program):
    with pytest.raises(ExportError, match=r"dimension n .* fixes it to 3\n.*shapes.py:\d+: lambda"):
        export(program, rows(3), dynamic_shapes=ROWS)


def test_a_loop_whose_count_is_a_formula_is_unrolled_with_a_warning():
    def program(x):
        return sum(x[4 * i] for i in range((len(x) + 3) // 4))

    with pytest.warns(UserWarning, match="fails unless .* == 2"):
        model = check(program, *rows(5), also=[rows(8)], dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="requires"):
        run(model, rows(9))


def test_auto_dimensions_may_be_fixed():
    model = check(lambda x: x.view(2, 6), *rows(3), dynamic_shapes=({0: Dim.AUTO},))
    assert dims(model.graph.input[0]) == [3, 4]
    check(lambda x: x + torch.ones(5, 4), *rows(1), dynamic_shapes=({0: Dim.AUTO},))


def test_a_declared_range_settles_a_branch():
    shapes = ({0: Dim("n", min=5)},)
    model = check(lambda x: -x if x.shape[0] > 4 else x, *rows(6), dynamic_shapes=shapes)
    assert "If" not in op_types(model)


N = Dim("n")


@pytest.mark.parametrize(
    ("dims", "good", "bad", "condition"),
    [
        ((Dim("n", max=8), "m"), (8, 2), (9, 2), "n <= 8"),
        ((Dim("n", min=3), "m"), (3, 2), (2, 2), "n >= 3"),
        ((4 * N, "m"), (8, 2), (9, 2), r"x_dim0 == 4\*n"),
        (("n", "n"), (3, 3), (3, 5), "y_dim0 == n"),
    ],
)
def test_what_is_declared_is_checked_at_run_time(dims, good, bad, condition):
    def program(x, y):
        return x.sum() / y.shape[0], y

    def inputs(sizes):
        return rows(sizes[0]) + rows(sizes[1])

    shapes = [{0: dim} for dim in dims]
    model = check(program, *inputs((4, 4)), also=[inputs(good)], dynamic_shapes=shapes)
    with pytest.raises(Exception, match=f"requires {condition}"):
        run(model, inputs(bad))


@pytest.mark.parametrize("program", [torch.sum, lambda x: x.sum(0), lambda x: x > 0])
def test_a_check_fails_in_openvino_too(program, tmp_path):
    openvino = pytest.importorskip("openvino")
    export(program, rows(3), tmp_path / "m.onnx", dynamic_shapes=({0: Dim("n", max=8)},))
    compiled = openvino.compile_model(tmp_path / "m.onnx", "CPU")
    assert compiled(torch.ones(8, 4).numpy())[0].tolist() == program(torch.ones(8, 4)).tolist()
    with pytest.raises(RuntimeError, match="requires n <= 8"):
        compiled(torch.ones(9, 4).numpy())


def test_a_model_that_treats_an_empty_input_apart_fails_on_one():
    model = check(lambda x: x.sum() if len(x) else x.sum() - 1, *rows(3), dynamic_shapes=ROWS)
    with pytest.raises(Exception, match="requires n >= 1"):
        run(model, rows(0))


def limited(x):
    assert x.shape[0] <= 6
    return x + 1


@pytest.mark.parametrize(
    ("program", "bad", "condition"),
    [(limited, 7, "n <= 6"), (torch.squeeze, 1, "n != 1"), (lambda x: x.split(3), 7, "== 2")],
    ids=["assert", "squeeze", "split"],
)
def test_sizes_that_the_graph_cannot_serve_fail_at_run_time(program, bad, condition):
    model = check(program, *rows(4), also=[rows(5)], dynamic_shapes=ROWS)
    with pytest.raises(Exception, match=f"requires .*{condition}"):
        run(model, rows(bad))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": {0: "n"}}, r"names 'z', but the inputs there are \['x', 'y'\]"),
        (({0: "n"},), "has 1 entries for 2 inputs"),
        (({2: "n"}, None), "names axis 2 of a tensor with 2 axes"),
        (({0: "n"}, {0: "n"}), "y_dim0 is 1, which does not fit dimension n"),
        (({0: Dim("n", min=4)}, None), "outside the range of dimension n"),
        (({0: 1.5}, None), "must be a torch.export.Dim"),
        (("n", None), "must be a dict, a list or None"),
    ],
)
def test_bad_declarations(shapes, message):
    with pytest.raises(ExportError, match=message):
        export(lambda x, y: x + y, rows(3) + rows(1), dynamic_shapes=shapes)


def test_what_is_assumed_about_a_value_is_checked_at_run_time():
    def program(x, start):
        first = start.item()
        torch._check(first >= 0)
        return x[first:] * x[first:].shape[0]

    model = check(program, *rows(4), torch.tensor(1), also=[(*rows(4), torch.tensor(9))])
    with pytest.raises(Exception, match="requires 0 <= "):
        run(model, (*rows(4), torch.tensor(-1)))


def test_the_mean_of_no_rows_is_nan():
    check(lambda x: x.mean(0), *rows(3), also=[rows(0), rows(5)], dynamic_shapes=ROWS)

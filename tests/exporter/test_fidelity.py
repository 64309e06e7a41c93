"""Calls as `torch.onnx.export` users write them, shared memory, and state left behind."""

import collections
import io
import types

import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from torch.export import Dim, ShapesCollection
from torch.nn import functional

from exporter import ExportError, export
from tests.support.exported import assert_matches, check, run

X = torch.randn(3, 4)
ROWS = ({0: "n"},)


def test_a_last_dict_holds_keyword_arguments():
    def program(x, negate=False, scale=1):
        return -x if negate else x * scale

    assert_matches(export(program, (X, {"scale": 2})), program, (X,), {"scale": 2})


def test_a_last_dict_is_an_input_if_the_model_has_no_such_keywords_or_another_follows():
    check(lambda x, more: x + more["y"], X, {"y": X + 1})
    model = export(lambda x, y=None: x + y["y"], (X, {"y": X}, {}))
    assert [x.name for x in model.graph.input] == ["x", "y_y"]


@pytest.mark.parametrize("shapes", [{"xs": ROWS * 2}, (ROWS * 2,), ROWS * 2])
def test_dynamic_shapes_of_star_arguments(shapes):
    check(lambda *xs: xs[0] - xs[1], X, X + 1, also=[(X[:2], X[1:])], dynamic_shapes=shapes)


def test_a_shapes_collection():
    shapes = ShapesCollection()
    shapes[X] = {0: Dim("n")}
    check(torch.nn.Linear(4, 2), X, also=[(X[:2],)], dynamic_shapes=shapes)


@pytest.mark.parametrize(
    "options",
    [{"f": ""}, {"f": io.StringIO()}, {"custom_opsets": {"a.b": 0}}, {"external_data": True}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(ExportError, match=next(iter(options))):
        export(torch.relu, X, **options)


@pytest.mark.parametrize("name", ["dropout", "dropout1d", "alpha_dropout", "feature_alpha_dropout"])
def test_dropout_outside_training_returns_its_input(name):
    check(lambda x: getattr(functional, name)(x, 0.5, False).relu_() + x, X)


@pytest.mark.parametrize(
    "copy",
    [lambda x: x.t().contiguous(), lambda x: x[:, :2].flatten(), lambda x: x.t().reshape(-1)],
)
@pytest.mark.parametrize("written", [0, 1])
def test_a_copy_that_is_a_view_at_size_one(copy, written):
    def program(x, read=1 - written):
        both = x, copy(x)
        both[written].add_(1)
        return both[read]

    model = check(program, X, also=[(X[:2],)], dynamic_shapes=ROWS)
    with pytest.raises(InvalidArgument, match="requires n != 1"):
        run(model, X[:1])
    check(lambda x: program(x, written), X, also=[(X[:1],)], dynamic_shapes=ROWS)


def test_a_view_that_is_a_copy_above_size_one():
    model = check(lambda x: x[:, :2].reshape(-1).add_(1).sum() + x, X[:1], dynamic_shapes=ROWS)
    with pytest.raises(InvalidArgument, match="requires n == 1"):
        run(model, X)


def test_a_branch_on_an_empty_example_is_refused():
    with pytest.raises(ExportError, match="another path unless n != 0"):
        export(lambda x: x + 1 if x.numel() else x.new_ones(1, 4), X[:0], dynamic_shapes=ROWS)


def test_rolling_an_empty_selection():
    check(lambda x: x[x > 0].roll(1, 0), X.abs(), also=[(-X.abs(),)])


def test_a_write_through_numpy_is_refused():
    def program(x):
        bias = torch.zeros(4)
        bias.numpy()[1] = 3
        return x + bias

    with pytest.raises(ExportError, match="read-only"):
        export(program, X)


@pytest.mark.parametrize("wrapped", [False, True])
def test_no_fake_tensor_stays_in_nested_state(wrapped):
    class Caching(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.cache = types.SimpleNamespace(table=None)
            self.seen, self.recent = {"inputs": []}, collections.deque()

        def forward(self, x):
            if self.cache.table is None:
                self.cache.table = torch.arange(4.0)
            self.seen["inputs"].append((x,))
            self.recent.append(x)
            return x + self.cache.table

    module = Caching()
    model = export((lambda x: module(x).clone()) if wrapped else module, X)
    assert (module.cache.table, module.seen, len(module.recent)) == (None, {"inputs": []}, 0)
    assert_matches(model, module, (X,))

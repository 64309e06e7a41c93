"""What is written: opsets, custom domains, weights and files."""

import io

import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import exporter
from exporter import ExportError, export
from exporter.graph import dtypes, weights
from tests.support.exported import assert_matches, check, op_types

X = torch.randn(2, 64)
NEWEST = onnx.defs.onnx_opset_version()


@pytest.mark.parametrize("opset", range(17, NEWEST + 1))
def test_each_opset_uses_its_newest_operators(opset):
    module = torch.nn.Sequential(torch.nn.RMSNorm(64), torch.nn.GELU(), torch.nn.Linear(64, 2))
    model = export(module, X, opset_version=opset)
    onnx.checker.check_model(model, full_check=True)
    assert [(x.domain, x.version) for x in model.opset_import] == [("", opset)]
    assert ("Gelu" in op_types(model)) == (opset >= 20)
    assert ("RMSNormalization" in op_types(model)) == (opset >= 23)
    (result,) = ReferenceEvaluator(model).run(None, {"input": X.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), module(X))


def test_the_default_is_one_that_old_runtimes_load():
    model = check(torch.relu, X)
    assert (model.opset_import[0].version, model.ir_version) == (20, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset_version": 16}, f"must be 17 to {NEWEST}"),
        ({"opset_version": NEWEST + 1}, f"must be 17 to {NEWEST}"),
        ({"input_names": ["a", "b"]}, "2 input_names given for 1 input"),
        ({"input_names": ["a"], "output_names": ["a"]}, "must all differ"),
        ({"input_names": "abc"}, "must be lists"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ExportError, match=message):
        export(torch.relu, X, **options)


SAME_TYPE = {
    "string": lambda x: x.to("cpu"),
    "device": lambda x: x.to(torch.device("cpu")),
    "keyword": lambda x: x.to(device="cpu", non_blocking=True),
    "own": lambda x: x.to(x.device, x.dtype),
    "tensor": lambda x: x.to(torch.ones(1)),
    "copy": lambda x: x.to("cpu", copy=True),
    "format": lambda x: x.to("cpu", memory_format=torch.contiguous_format),
    "method": lambda x: x.cpu(),
    "elsewhere": lambda x: x.to("meta"),
}


@pytest.mark.parametrize("spelling", SAME_TYPE)
def test_moving_to_a_device_emits_no_node(spelling):
    assert op_types(export(lambda x: SAME_TYPE[spelling](x).relu(), X)) == ["Relu"]


@pytest.mark.parametrize("arguments", [(torch.uint8,), ("cpu", torch.uint8)], ids=str)
def test_changing_the_type_emits_one_cast(arguments):
    assert op_types(check(lambda x: x.to(*arguments), X.abs() * 9)) == ["Cast"]


@torch.library.custom_op("exporter_test::shift", mutates_args=())
def shift(x: torch.Tensor, by: float) -> torch.Tensor:
    return x + by


shift.register_fake(lambda x, by: torch.empty_like(x))


@pytest.fixture
def own_registry(monkeypatch):
    exporter.lowerings()
    rules = exporter.registry._RULES
    monkeypatch.setitem(rules, "exporter_test::shift", [])


@pytest.mark.parametrize(("custom_opsets", "version"), [(None, 1), ({"com.example": 3}, 3)])
def test_custom_operators_and_their_opsets(custom_opsets, version, own_registry):
    with pytest.raises(ExportError, match="exporter_test::shift: it has no lowering"):
        export(lambda x: shift(x, 2.0), X)

    @exporter.lowering("exporter_test::shift")
    def lower(g, x, by):
        return g.custom("com.example", "Shift", x, by=by)

    model = export(lambda x: shift(x, 2.0), X, custom_opsets=custom_opsets)
    onnx.checker.check_model(model, full_check=True)
    assert {x.domain: x.version for x in model.opset_import} == {"": 20, "com.example": version}
    (node,) = model.graph.node
    assert (node.domain, node.op_type, node.attribute[0].f) == ("com.example", "Shift", 2.0)


def test_a_trace_says_what_each_lowering_left_in_the_model():
    traced = exporter.trace(lambda x: (x.sin(), x.rsqrt())[1], X)
    assert traced.lowerings == {"aten::sin": set(), "aten::rsqrt": {"Sqrt", "Reciprocal"}}
    assert set(traced.lowerings) < set(exporter.lowerings())


def test_every_registered_operator_exists():
    def exists(name):
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        found = getattr(getattr(torch.ops, namespace), packet, None)
        return found is not None and (overload or "default") in found.overloads()

    built_in = [name for name in exporter.operators() if name.startswith(("aten::", "prims::"))]
    assert [name for name in built_in if not exists(name)] == []


def test_the_kernel_table_promises_nothing_that_the_runtime_lacks():
    kernels = {}
    for kernel in get_all_opkernel_def():
        first, last = kernel.version_range
        if kernel.provider == "CPUExecutionProvider" and not kernel.domain and first <= 20 <= last:
            for types in kernel.type_constraints.values():
                kernels.setdefault(kernel.op_name, set()).update(map(dtypes.FROM_SCHEMA.get, types))
    missing = {
        op_type: promised - kernels[op_type] - {torch.float16}
        for op_type, promised in dtypes.KERNELS.items()
        if op_type in kernels
    }
    assert {op_type: types for op_type, types in missing.items() if types} == {}


def test_bfloat16_is_widened_around_operators():
    module = torch.nn.Linear(64, 2, dtype=torch.bfloat16)
    check(lambda x: module(x.bfloat16()).relu().t().float() > 0, X)


def test_tied_weights_are_stored_once_under_their_name():
    layer = torch.nn.Linear(64, 64)
    model = check(torch.nn.Sequential(layer, layer), X)
    assert [x.name for x in model.graph.initializer] == ["0.weight", "0.bias"]


def test_a_file_or_a_buffer_holds_the_returned_model(tmp_path):
    module, buffer = torch.nn.Linear(64, 64), io.BytesIO()
    model = export(module, X, tmp_path / "model.onnx")
    export(module, X, buffer)
    assert onnx.load(tmp_path / "model.onnx") == onnx.load_from_string(buffer.getvalue()) == model


def test_a_large_returned_model_stands_alone_and_can_replace_its_file(tmp_path):
    module, path = torch.nn.Linear(64, 70_000), tmp_path / "model.onnx"
    model = export(module, X, path)
    assert_matches(model, module, (X,))
    onnx.save(model, path)
    assert_matches(str(path), module, (X,))


def test_external_data_is_streamed_and_not_copied(tmp_path):
    module, path = torch.nn.Linear(64, 64), tmp_path / "model.onnx"
    model = export(module, X, path, external_data=True)
    assert model.ByteSize() < module.weight.nbytes <= (tmp_path / "model.onnx.data").stat().st_size
    assert_matches(str(path), module, (X,))
    onnx.load_external_data_for_model(model, str(tmp_path))
    assert_matches(model, module, (X,))


def test_weights_past_the_protobuf_limit_are_external(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "PROTOBUF_LIMIT", 20_000)
    module = torch.nn.Sequential(torch.nn.Linear(64, 65), torch.nn.Linear(65, 64))
    export(module, X, tmp_path / "model.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert_matches(str(tmp_path / "model.onnx"), module, (X,))
    with pytest.raises(ExportError, match="pass a file path"):
        export(module, X)


def test_a_failed_export_keeps_the_old_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("old")
    with pytest.raises(ExportError):
        export(lambda x: x.numpy(), X, path)
    assert [x.read_text() for x in tmp_path.iterdir()] == ["old"]
    with pytest.raises(ExportError, match=r"cannot write .*No such file"):
        export(torch.relu, X, tmp_path / "missing" / "model.onnx")


def test_an_opset_that_upstreams_table_lacks_gets_the_newest_ir_version(monkeypatch):
    monkeypatch.delitem(onnx.helper.OP_SET_ID_VERSION_MAP, ("ai.onnx", NEWEST))
    assert export(torch.nn.ReLU(), X, opset_version=NEWEST).ir_version == onnx.IR_VERSION


def test_large_weights_go_beside_the_file_unless_told_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "LARGE", 10_000)
    module = torch.nn.Linear(64, 64)
    model = export(module, X, tmp_path / "a.onnx")
    export(module, X, tmp_path / "b.onnx", external_data=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.onnx", "a.onnx.data", "b.onnx"]
    onnx.save(model, tmp_path / "a.onnx")  # saving it again loses no weight
    first, second = (
        {x.name: x.raw_data for x in onnx.load(tmp_path / name).graph.initializer}
        for name in ("a.onnx", "b.onnx")
    )
    assert first == second

from bot.upstream.compare import compare
from bot.upstream.suspects import Failure, rank
from pipelines.revision import Revision
from tests.support.upstream import HELPER, schema

STRICTER = HELPER.replace(
    "vals):\n",
    "vals):\n    if not vals:\n"
    '        raise ValueError(f"Number of values {len(vals)} does not match the shape")\n',
)


def test_each_kind_of_failure_leads_to_its_commit(onnx, reader, changes_of):
    inference = "ONNX_OPERATOR_SET_SCHEMA(\n    Resize,\n    10,\n    infer(rank {} 1));\n"
    start = onnx.commit("Infer", {"onnx/defs/tensor/defs.cc": inference.format("+")})
    div = "def run(a, b):\n    return int(a / b)\n"
    culprits = [
        onnx.commit("One", {"onnx/mapping.py": None}),
        onnx.commit("Two", {"onnx/helper.py": STRICTER}),
        onnx.change_spec("Three", {"Clip-6": schema(deprecated=True)}),
        onnx.change_spec("Four", ir_version=6),
        onnx.commit("Five", {"onnx/reference/ops/op_div.py": div}),
        onnx.commit("Six", {"onnx/defs/tensor/defs.cc": inference.format("-")}),
        onnx.commit("Seven", {"onnx/helper.py": STRICTER.replace("split_complex", "_split")}),
        onnx.commit("Eight", {"onnx/backend/test/data/node/test_swish/model.onnx": b"\0"}),
    ]
    failures = [
        Failure("::test_io", "E   ImportError: cannot import name 'mapping' from 'onnx'"),
        Failure("t::test_a", "ValueError: Number of values 0 does not match the shape"),
        Failure("t::test_b", "ValidationError: Op registered for Clip is deprecated"),
        Failure("t::test_c", "Unsupported model IR version: 6, max supported IR version: 5"),
        Failure("t::test_d", "assert [-3] == [-4]", "ReferenceEvaluator(make_node('Div'))"),
        Failure("t::test_resize_nearest[3]", "AssertionError: shapes differ"),
        Failure("t::test_e", "AttributeError: 'onnx.helper' has no attribute 'split_complex'"),
        Failure("t.NodeTest::test_swish_cpu", "RuntimeError: not implemented"),
    ]
    onnx.change_spec("Move on", ir_version=7)
    onnx.commit("Document mapping, Clip, Div and Resize", {"README.md": "mapping Clip Div"})
    undone = onnx.commit("Try", {"onnx/reference/ops/op_div.py": div.replace("/", "*")})
    onnx.commit(f"Undo\n\nThis reverts commit {undone}", {"onnx/reference/ops/op_div.py": div})
    unrelated = Failure("t::test_f", "OSError: [Errno 28] No space left on device")

    *ranked, nothing = rank(reader(), changes_of(start), [*failures, unrelated])
    assert [suspects[0].sha for suspects in ranked] == culprits
    assert ranked[2][0].why == "changed the schema of Clip in place"
    assert ranked[3][0].why == "raised the IR version to 6"
    assert all(len(suspects) <= 3 for suspects in ranked)
    assert undone not in {suspect.sha for suspects in ranked for suspect in suspects}
    assert nothing == []


def test_a_traceback_names_the_function(onnx, reader, changes_of):
    culprit = onnx.commit("One", {"onnx/helper.py": HELPER.replace("value.imag", "value.imag[0]")})
    later = HELPER.replace("value.imag", "value.imag[0]").replace('"dims": dims', '"dims": -dims')
    onnx.commit("Two", {"onnx/helper.py": later})
    error = (
        "Traceback (most recent call last):\n"
        '  File "C:\\env\\site-packages\\onnx\\helper.py", line 10, in split_complex\n'
        "TypeError: 'float' object is not subscriptable"
    )
    assert rank(reader(), changes_of(), [Failure("t::t", error)])[0][0].sha == culprit


def test_no_commit_list_means_no_suspects(reader):
    changes = compare(reader(), Revision("commit", commit="1" * 40), reader().resolve("main"))
    assert rank(reader(), changes, [Failure("t::t", "boom")]) == [[]]

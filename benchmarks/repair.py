"""`bot fix` on every public name that ONNX removed from 1.14 to 1.24, and on 2,000 files.

python -m benchmarks.repair PATH_TO_A_FULL_CLONE_OF_ONNX

Each name gets a small use, which runs with the last release that has it and, once repaired, with
the first that does not. pydot must be installed for the uses of `net_drawer` to run.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from bot.git.checkout import BOT_IDENTITY
from pipelines.environments.wheels import install_alone
from pipelines.git import Git

_SHOW = "X"
_TABLE = "(sorted(map(repr, X.items())), [X[k] for k in list(X)], X.get(-1), 1 in X)"
_BYTES, _FLOATS = "np.arange(256, dtype=np.uint8)", "np.float32([-9, -1.5, 0, 0.3, 2.5, 7, 500])"
_EACH = f"[X(v) for v in {_FLOATS}]"
_TYPES = "bfloat16 float4e2m1 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz int4 uint4"
_TABLES = (
    "NP_TYPE_TO_TENSOR_TYPE OPTIONAL_ELEMENT_TYPE_TO_FIELD STORAGE_ELEMENT_TYPE_TO_FIELD "
    "STORAGE_TENSOR_TYPE_TO_FIELD TENSOR_TYPE_MAP TENSOR_TYPE_TO_NP_TYPE "
    "TENSOR_TYPE_TO_STORAGE_TENSOR_TYPE"
)
#: These reach the network or the command line, so only their parameters are compared.
_PARAMETERS = "list(inspect.signature(X).parameters)"
_ONLINE = "download_model_with_test_data get_model_info list_models load load_composite_model"
_GRAPH = "onnx.helper.make_graph([onnx.helper.make_node('Abs', ['x'], ['y'])], 'g', [], [])"
_MODEL_INFO = "{'model': 'm', 'model_path': 'p', 'metadata': {}, 'opset_version': 9}"

#: By the two releases, each name with a use of it as X.
USES: dict[tuple[str, str], dict[str, str]] = {
    ("1.13.1", "1.14.1"): {"backend.test.runner.retry_excute": "X(2)(lambda: 5)()"},
    ("1.17.0", "1.18.0"): {
        "helper.split_complex_to_pairs": "X([1 + 2j, 3j])",
        "numpy_helper.combine_pairs_to_complex": "X([1, 2, 3, 4])",
        "numpy_helper.convert_endian": f"(X(t := onnx.numpy_helper.from_array({_FLOATS})), t)",
    },
    ("1.18.0", "1.19.1"): {
        **{f"_custom_element_types.{name}": "X.descr" for name in _TYPES.split()},
        "_custom_element_types.mapping_name_to_data_type": _SHOW,
        **{f"mapping.{name}": _TABLE for name in _TABLES.split()},
        "mapping.TensorDtypeMap": "X(1, 2, 'n')",
        "mapping.DeprecatedWarningDict": "X({1: 2}, 'f')[1]",
        "helper.create_op_set_id_version_map": "X([('1.0', 3, 1, 1)])",
        "numpy_helper.unpack_float4e2m1": f"X({_BYTES}, [512])",
        "numpy_helper.unpacked_float4e2m1_to_float32": f"X({_BYTES}[:16])",
        "reference.op_run.to_array_extended": f"X(onnx.numpy_helper.from_array({_FLOATS}))",
        "reference.custom_element_types.convert_from_ml_dtypes": f"X({_FLOATS})",
        "reference.custom_element_types.convert_to_ml_dtypes": f"X({_FLOATS})",
    },
    ("1.19.1", "1.20.1"): {
        **{f"helper.float32_to_{to}": _EACH for to in ("bfloat16", "float8e4m3", "float8e5m2")},
        "helper.pack_float32_to_4bit": f"X({_FLOATS}, True)",
        "helper.pack_float32_to_float4e2m1": f"X({_FLOATS})",
        "numpy_helper.bfloat16_to_float32": "X(np.uint16([0, 16256, 49152]))",
        "numpy_helper.float8e4m3_to_float32": f"X({_BYTES}.astype(int))",
        "numpy_helper.float8e5m2_to_float32": f"X({_BYTES}.astype(int))",
        "numpy_helper.unpack_int4": f"X({_BYTES}, [512], True)",
        **{f"subbyte.{kind}_{end}": _SHOW for kind in ("INT4", "UINT4") for end in ("MIN", "MAX")},
        "subbyte.float32_to_4bit_unpacked": f"X({_FLOATS}, True)",
        "subbyte.float32_to_float4e2m1_unpacked": f"X({_FLOATS})",
        "subbyte.float32x2_to_4bitx2": "X(np.float32(1), np.float32(3), False)",
        "subbyte.float32x2_to_float4e2m1x2": f"X({_FLOATS}, {_FLOATS})",
        "subbyte.unpack_4bitx2": f"X({_BYTES}, [512])",
        "subbyte.unpack_single_4bitx2": "X(200, True)",
    },
    ("1.20.1", "1.21.0"): {
        "hub.ModelInfo": f"X({_MODEL_INFO}).opset",
        "hub.get_dir": "X()",
        "hub.set_dir": "X('elsewhere')",
        **{f"hub.{name}": _PARAMETERS for name in _ONLINE.split()},
    },
    ("1.22.0", "1.23.0"): {
        "tools.net_drawer.BLOB_STYLE": _SHOW,
        "tools.net_drawer.OP_STYLE": _SHOW,
        "tools.net_drawer.GetOpNodeProducer": f"str(X()({_GRAPH}.node[0], 0))",
        "tools.net_drawer.GetPydotGraph": f"X({_GRAPH}).to_string()",
        "tools.net_drawer.main": _PARAMETERS,
        "backend.test.case.node.collect_diff_testcases": _PARAMETERS,
        "backend.test.case.node.get_diff_op_types": _PARAMETERS,
    },
}
_RUN = """
import importlib, json, sys
found = {}
for name in sys.argv[1:]:
    try:
        found[name] = repr(importlib.import_module(name).result)
    except Exception:
        found[name] = None
print(json.dumps(found))
"""


def project(folder: Path, version: str, files: Mapping[str, str]) -> None:
    for path, text in {"requirements.txt": f"onnx=={version}\n", **files}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Start"]):
        Git(folder).run(*command, env=BOT_IDENTITY)


def results(folder: Path, version: str, modules: list[str]) -> dict[str, str | None]:
    path = [str(install_alone(f"onnx=={version}")), os.environ.get("PYTHONPATH", "")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(path)}
    command = [sys.executable, "-B", "-W", "ignore", "-c", _RUN, *modules]
    return json.loads(subprocess.check_output(command, cwd=folder, env=env))


def source_for(name: str, use: str) -> str:
    module, _, last = f"onnx.{name}".rpartition(".")
    imports = f"import inspect\nimport numpy as np\nimport onnx\nfrom {module} import {last}\n"
    return f"{imports}\nresult = {use.replace('X', last)}\n"


def removed_names(upstream: str) -> None:
    same, explained, total = 0, 0, 0
    for (old, new), uses in USES.items():
        modules = {f"app.use_{number}": name for number, name in enumerate(uses)}
        files = {f"{m.replace('.', '/')}.py": source_for(n, uses[n]) for m, n in modules.items()}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            project(folder, old, {"app/__init__.py": "", **files})
            before = results(folder, old, list(modules))
            command = [BOT, "fix", "--json", "--to", new, "--upstream", upstream]
            advice = json.loads(measure(command, cwd=folder).stdout)["advice"]
            after = results(folder, new, list(modules))
        for module, name in modules.items():
            total += 1
            said = next((text for text in advice if f"onnx.{name} at" in text), None)
            if before[module] is not None and before[module] == after[module]:
                same += 1
            else:
                explained += bool(said)
                print(f"  {name}: {said or ('DIFFERS' if before[module] else 'DID NOT RUN')}")
    show(
        "removed names with the same results after repair",
        same,
        "",
        at_least=45,
        beside=f"of {total}",
    )
    show("neither repaired nor explained", total - same - explained, "", at_most=0)


def speed(upstream: str) -> None:
    """Every file uses ONNX and has 100 lines; one in twenty uses a removed name."""
    body = "".join(
        f"\n\ndef node_{n}(x):\n    return helper.make_node('Abs', [x], ['y'])\n" for n in range(24)
    )
    plain = f"from onnx import helper\n{body}"
    broken = f"from onnx import helper, mapping\n{body}\nTYPE = mapping.TENSOR_TYPE_MAP[1]\n"
    files = {f"app/part_{n // 50}/m{n}.py": plain if n % 20 else broken for n in range(2000)}
    with tempfile.TemporaryDirectory() as scratch:
        project(Path(scratch), "1.18.0", {"app/__init__.py": "", **files})
        command = [BOT, "fix", "--json", "--to", "1.19.0", "--upstream", upstream]
        cost = measure(command, cwd=Path(scratch))
    edited = len(json.loads(cost.stdout)["files"])
    show("bot fix on 2,000 files", cost.cpu_seconds, "CPU s", at_most=3, beside=f"{edited} edited")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    speed(str(Path(sys.argv[1]).absolute()))
    removed_names(str(Path(sys.argv[1]).absolute()))

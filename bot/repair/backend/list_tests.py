"""Runs with a job's Python: lists ONNX's backend tests, or writes the node tests out as files."""

import hashlib
import importlib
import json
import sys
from pathlib import Path
from typing import Any

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator", "real")


def cases(kinds: tuple[str, ...]) -> list[Any]:
    loader, found = importlib.import_module("onnx.backend.test.loader"), []
    for kind in kinds:
        try:
            found += loader.load_model_tests(kind=kind)
        except (ValueError, OSError):  # this version has no such kind
            continue
    return found


def files_of(case: Any) -> dict[str, bytes]:
    """The test's files by path, as ONNX shipped them up to 1.22."""
    if getattr(case, "model", None) is None:
        folder = Path(case.model_dir) if case.model_dir else None
        paths = sorted(folder.rglob("*.*")) if folder else []
        return {path.relative_to(folder or "").as_posix(): path.read_bytes() for path in paths}
    files, graph = {"model.onnx": case.model.SerializeToString()}, case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        for role, values, slots in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for index, (value, slot) in enumerate(zip(values, slots)):  # noqa: B905 (any Python 3)
                files[f"test_data_set_{number}/{role}_{index}.pb"] = serialised(value, slot)
    if (case.rtol, case.atol) != (1e-3, 1e-7):
        files["data.json"] = json.dumps({"atol": case.atol, "rtol": case.rtol}).encode()
    return files


def serialised(value: Any, slot: Any) -> bytes:
    if hasattr(value, "SerializeToString"):
        return value.SerializeToString()
    helper = importlib.import_module("onnx.numpy_helper")
    kinds = {
        "map_type": "from_dict",
        "sequence_type": "from_list",
        "optional_type": "from_optional",
    }
    convert = getattr(helper, kinds.get(slot.type.WhichOneof("value"), "from_array"))
    return convert(value, slot.name).SerializeToString()


def describe(case: Any) -> dict[str, Any]:
    """Its operators, and a digest of what it computes that ignores its name and its opset."""
    files, digest, operators = files_of(case), hashlib.sha256(), []
    if "model.onnx" in files:
        graph = importlib.import_module("onnx").load_from_string(files.pop("model.onnx")).graph
        operators = sorted({node.op_type for node in graph.node})
        for node in graph.node:
            digest.update(node.op_type.encode())
            digest.update(b"".join(attribute.SerializeToString() for attribute in node.attribute))
    for _, content in sorted(files.items()):
        digest.update(content)
    return {"operators": operators, "digest": digest.hexdigest()[:16]}


def write(folder: str) -> int:
    found = cases(KINDS[:1])
    for case in found:
        for name, content in files_of(case).items():
            path = Path(folder, case.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return len(found)


def main() -> None:
    folder = json.load(sys.stdin)
    answer = write(folder) if folder else {case.name: describe(case) for case in cases(KINDS)}
    Path(sys.argv[1]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()

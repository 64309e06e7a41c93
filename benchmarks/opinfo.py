"""Score the exporter on PyTorch's OpInfo samples, or score its peer.

    python -m benchmarks.opinfo                          # float32, two samples of each operator
    python -m benchmarks.opinfo -k '^(sum|linalg)' --samples 0 --dtype float16 int64 --dynamic
    python -m benchmarks.opinfo --exporter dynamo

Every case is run eagerly, exported, run in onnxruntime and compared. Cases run in a forked worker,
so a crash or a hang costs one case.
"""

from __future__ import annotations

import argparse
import collections
import io
import itertools
import json
import os
import re
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from torch.testing._internal import common_methods_invocations as opinfos
from torch.utils import _pytree as pytree

import exporter

Tensors = tuple[torch.Tensor, ...]
Record = dict[str, Any]

CASE_TIMEOUT_S = 60
TOLERANCES = {"float16": (1e-2, 1e-2), "float32": (1e-3, 1e-4), "float64": (1e-6, 1e-7)}
FAILURES = {
    "eager": "skip",
    "export": "refuse",
    "check": "invalid",
    "load": "load_fail",
    "run": "run_fail",
}


class SampleModule(torch.nn.Module):
    """One OpInfo sample: its tensors are graph inputs, everything else is constant."""

    def __init__(self, op: Callable[..., Any], sample: Any) -> None:
        super().__init__()
        leaves, spec = pytree.tree_flatten(
            ((sample.input, *sample.args), dict(sample.kwargs)),
            is_leaf=lambda x: isinstance(x, torch.Size),
        )
        slots = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

        def call(tensors: Tensors) -> Any:
            filled = list(leaves)
            for slot, tensor in zip(slots, tensors, strict=True):
                filled[slot] = tensor
            args, kwargs = pytree.tree_unflatten(filled, spec)
            return op(*args, **kwargs)

        self.call = call
        self.examples = lambda: tuple(leaves[i].detach().clone() for i in slots)

    def forward(self, *tensors: torch.Tensor) -> Tensors:
        outputs = pytree.tree_leaves(self.call(tensors))
        return tuple(
            x if isinstance(x, torch.Tensor) else torch.tensor(x) for x in outputs if x is not None
        )


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).contiguous().numpy()


def eager(module: SampleModule, inputs: Tensors, seed: int = 0) -> list[np.ndarray]:
    torch.manual_seed(seed)
    return [to_numpy(x) for x in module(*(x.clone() for x in inputs))]


def mismatch(actual: Sequence[Any], expected: Sequence[Any], values: bool = True) -> str | None:
    if len(actual) != len(expected):
        return f"{len(actual)} outputs, expected {len(expected)}"
    for i, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return f"output {i} is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
        tolerance = TOLERANCES.get(want.dtype.name)
        close = np.isclose(got, want, *tolerance, equal_nan=True) if tolerance else got == want
        if values and not close.all():
            return f"output {i} has {got[~close][:3]}, expected {want[~close][:3]}"
    return None


def resized(inputs: Tensors, old: int, new: int) -> Tensors:
    """The inputs with every axis of length `old` cut or cycled to `new`."""
    results = []
    for x in inputs:
        for axis in (axis for axis, size in enumerate(x.shape) if size == old):
            x = x.index_select(axis, torch.arange(new) % old)
        results.append(x)
    return tuple(results)


def other_sizes(module: SampleModule, inputs: Tensors, empty: bool) -> tuple[int, list[Tensors]]:
    """A length that the sample can vary, and inputs at other lengths that eager PyTorch accepts."""
    for old in sorted({size for x in inputs for size in x.shape if size > 1}, reverse=True):
        accepted = []
        for new in [0] if empty else sorted({old + 3, old - 1, 1}, reverse=True):
            try:
                eager(module, resized(inputs, old, new))
            except Exception:
                continue
            accepted.append(resized(inputs, old, new))
        if accepted:
            return old, accepted
    raise ValueError("no size of this sample can vary")


def export(module: SampleModule, inputs: Tensors, varying: int | None, options: Any) -> bytes:
    names = [f"input_{i}" for i in range(len(inputs))]
    dim = torch.export.Dim("n")
    axes = tuple({a: dim for a, size in enumerate(x.shape) if size == varying} for x in inputs)
    common: dict[str, Any] = {"input_names": names, "opset_version": options.opset}
    if options.exporter == "ours":
        return exporter.export(module, inputs, dynamic_shapes=axes, **common).SerializeToString()
    if options.exporter == "dynamo":
        shapes = (axes,) if varying else None
        program: Any = torch.onnx.export(
            module, inputs, dynamic_shapes=shapes, verbose=False, **common
        )
        return program.model_proto.SerializeToString()
    buffer: Any = io.BytesIO()
    dynamic_axes = {name: dict.fromkeys(a, "n") for name, a in zip(names, axes, strict=True)}
    torch.onnx.export(module, inputs, buffer, dynamo=False, dynamic_axes=dynamic_axes, **common)
    return buffer.getvalue()


def score(op: Any, sample: Any, options: Any) -> Record:
    record: Record = {}
    try:
        stage = "eager"
        module = SampleModule(op.op, sample).eval()
        inputs = module.examples()
        first = eager(module, inputs)
        is_random = op.has_nondeterministic_output or any(
            mismatch(eager(module, inputs, seed), first) for seed in range(1, 9)
        )
        varies = options.dynamic or options.empty
        varying, others = other_sizes(module, inputs, options.empty) if varies else (None, [])
        expected = [first, *(eager(module, tensors) for tensors in others)]

        stage, start = "export", time.process_time()
        model = export(module, module.examples(), varying, options)
        record["export_cpu_s"] = time.process_time() - start
        if options.exporter == "ours":
            stage = "check"
            onnx.checker.check_model(model, full_check=True)

        stage, settings = "load", ort.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        session = ort.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
        stage = "run"
        for tensors, wanted in zip([inputs, *others], expected, strict=True):
            feeds = {f"input_{i}": to_numpy(x).copy() for i, x in enumerate(tensors)}
            actual = session.run(None, {x.name: feeds[x.name] for x in session.get_inputs()})
            if detail := mismatch([np.asarray(x) for x in actual], wanted, not is_random):
                shapes = [tuple(x.shape) for x in tensors]
                return record | {"status": "wrong", "detail": f"{detail} for {shapes}"}
    except Exception as error:
        detail = " ".join(str(error).partition("\n  at ")[0].split())
        detail = detail.replace("Non-zero status code returned while running ", "").rpartition(
            " : "
        )[2]
        status = "guarded" if stage == "run" and "'requires " in detail else FAILURES[stage]
        return record | {"status": status, "detail": detail[:300]}
    return record | {"status": "pass"}


def cases(options: Any, groups: Sequence[tuple[Any, str]]) -> Iterator[tuple[int, str, Any, Any]]:
    for group, (op, dtype) in enumerate(groups):
        torch.manual_seed(0)
        source = op.reference_inputs if options.extremes else op.sample_inputs
        samples = source("cpu", getattr(torch, dtype), requires_grad=False)
        for index, sample in enumerate(list(itertools.islice(samples, options.samples or None))):
            yield group, f"{op.full_name}-{dtype}#{index}", op, sample


def run(options: Any) -> list[Record]:
    # Reseeding inside forward() belongs to PyTorch's tests, not to the operator.
    opinfos.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    groups = [
        (op, dtype)
        for op in sorted(opinfos.op_db, key=lambda op: op.full_name)
        for dtype in options.dtype
        if re.search(options.k, op.full_name)
        and getattr(torch, dtype) in op.supported_dtypes("cpu")
    ]
    exporter.export(torch.relu, torch.ones(1))  # load everything once, before forking
    records: dict[str, Record] = {}
    while groups:
        with tempfile.TemporaryFile("w+") as journal:
            if (worker := os.fork()) == 0:
                for group, case, op, sample in cases(options, groups):
                    if case not in records:
                        start = {"case": case, "group": group, "status": "crash", "detail": ""}
                        print(json.dumps(start), file=journal, flush=True)
                        signal.alarm(CASE_TIMEOUT_S)  # the default action ends this worker
                        print(
                            json.dumps(start | score(op, sample, options)), file=journal, flush=True
                        )
                os._exit(0)
            finished = os.waitpid(worker, 0)[1] == 0
            journal.seek(0)
            written = [json.loads(line) for line in journal]
        records |= {record["case"]: record for record in written}
        # With nothing written, making the first operator's samples is what crashed.
        groups = [] if finished else groups[written[-1]["group"] if written else 1 :]
    return list(records.values())


def report(records: list[Record]) -> None:
    problems = collections.defaultdict(list)
    for record in records:
        if record["status"] not in ("pass", "skip"):
            problems[record["status"], record["case"].partition("#")[0]].append(record)
    for (status, _), group in sorted(problems.items()):
        print(f"{status:<9} {len(group):>3} x {group[0]['case']}: {group[0]['detail']}")
    counts = collections.Counter(record["status"] for record in records)
    times = [record["export_cpu_s"] for record in records if "export_cpu_s" in record]
    print(
        f"{len(records)} cases: " + ", ".join(f"{n} {status}" for status, n in counts.most_common())
    )
    print(f"{sum(times) / max(len(times), 1):.4f} CPU s per export")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("-k", default="", metavar="REGEX", help="operators to score")
    parser.add_argument("--dtype", nargs="+", default=["float32"])
    parser.add_argument("--samples", type=int, default=2, help="per operator and type; 0 for all")
    parser.add_argument("--dynamic", action="store_true", help="vary one length; check at others")
    parser.add_argument("--empty", action="store_true", help="vary one length; check at 0")
    parser.add_argument("--extremes", action="store_true", help="add NaN, infinite and huge values")
    parser.add_argument("--opset", type=int)
    parser.add_argument("--exporter", choices=["ours", "dynamo", "torchscript"], default="ours")
    parser.add_argument("--out", type=Path, help="write every case's result as JSON")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    records = run(options)
    report(records)
    if options.out:
        options.out.write_text(json.dumps(records, indent=1))
    sys.exit(any(record["status"] in ("wrong", "crash") for record in records))


if __name__ == "__main__":
    main()

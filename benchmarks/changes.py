"""The changelog, impact and suspects on real ONNX history.

python -m benchmarks.changes PATH_TO_A_FULL_CLONE_OF_ONNX
"""

from __future__ import annotations

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measure import BOT, measure, show
from bot.config import Dependency
from bot.git.checkout import BOT_IDENTITY, Checkout
from bot.upstream import Upstream
from bot.upstream.compare import compare
from bot.upstream.suspects import Failure, rank
from pipelines.git import Git

REFERENCE = ("807c62cf7e4c96ce49040bcf073b7e4a054f28a5", "79a7e0df7e86e0f32e7a05f563b24a566540c18b")
RELEASES = ("1.17.0", "1.18.0")
#: Real errors of the step from 1.17.0 to 1.18.0, by the commit that caused each.
ERRORS = {
    "444e8944": "ValidationError: Op registered for GroupNormalization is deprecated in "
    "domain_version of 18",
    "c057d17a": "InvalidArgument: Unsupported model IR version: 11, max supported IR version: 10",
    "2dd18701": "InferenceError: (op_type:GlobalLpPool): X typestr: T, has unsupported type: "
    "tensor(bfloat16)",
    "8408fb80": "InferenceError: (op_type:CategoryMapper): Attribute 'cats_int64s' is required.",
}
USER = """\
import onnx
from onnx import helper, mapping, numpy_helper

def model_{n}(path):
    node = helper.make_node("GroupNormalization", ["x"], ["y"])
    return onnx.load(path), node, mapping.TENSOR_TYPE_MAP, helper.float32_to_bfloat16({n})
"""
#: Bumps that broke real projects: the range, a file like theirs, and the warning that they needed.
REPORTS = {
    "pytorch/pytorch#139128": (
        ("1.16.2", "1.17.0"),
        'check(os.path.join(third_party_path, "onnx", "third_party", "benchmark"))',
        "third_party/benchmark was removed",
    ),
    "pytorch/pytorch#83201": (
        ("1.11.0", "1.12.0"),
        "import onnx.backend.test\nsuite = onnx.backend.test.BackendTest(backend)",
        "gains tests of the new operators",
    ),
    "tenstorrent/tt-torch#761": (RELEASES, "", "IR 11 is the new default for models, but"),
    "qualcomm/aimet#4028": (
        ("1.18.0", "1.19.0"),
        "from onnx import mapping",
        "mapping was removed",
    ),
    "NVIDIA/TensorRT#4635": (
        ("1.19.1", "1.20.0"),
        "import onnx\nconvert = onnx.helper.float32_to_bfloat16",
        "float32_to_bfloat16 was removed",
    ),
}


def make_project(path: Path, files: int, script: str = "") -> Path:
    """One file in a hundred uses ONNX."""
    git, rows = Git(path), ["commit refs/heads/main\ncommitter B <b@example.com> 0 +0000\ndata 0"]
    texts = {"requirements.txt": "onnx==1.17.0\nonnxruntime==1.20.1\nprotobuf==3.20.3\n"}
    texts["script.py"] = script
    for n in range(files):
        texts[f"src/{n % 300}/m{n}.py"] = f"x = {n}\n" * 50 if n % 100 else USER.format(n=n)
    rows += (f"M 644 inline {name}\ndata {len(text)}\n{text}" for name, text in texts.items())
    path.mkdir()
    git.run("init", "-q", "-b", "main")
    git.run("fast-import", "--quiet", stdin="\n".join(rows).encode(), env=BOT_IDENTITY)
    return path


def rank_many(url: str, count: int) -> None:
    """Runs in a process of its own, in the project. Prints how many culprits came first."""
    upstream = Upstream(Dependency("onnx"), url)
    old, new = map(upstream.resolve, RELEASES)
    changes = compare(upstream, old, new, Checkout.here().tree())
    culprits = [list(ERRORS)[n % len(ERRORS)] for n in range(count)]
    frames = "".join(f"src/m{n}.py:{n}: in step_{n}\n    return run(x{n})\n" for n in range(20))
    failures = [
        Failure(
            f"tests.test_{n % 50}::test_case_{n}[float32-{n}]",
            f"{frames}x = <Model at {n:#x}>\nE   {ERRORS[sha]} (/tmp/{n}/model.onnx)",
            USER.format(n=n).replace("GroupNormalization", "Relu"),
        )
        for n, sha in enumerate(culprits)
    ]
    ranked = zip(rank(upstream, changes, failures), culprits, strict=True)
    print(sum(suspects[0].sha.startswith(sha) for suspects, sha in ranked))


def main(clone: Path, scratch: Path) -> None:
    with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
        small, large = pool.map(
            make_project, [scratch / "small", scratch / "large"], [100, 100_000]
        )
    root = Git(clone).run("rev-list", "--max-parents=0", "main").split()[-1]
    url, warm = clone.as_uri(), {"BOT_CACHE_DIR": str(scratch / "warm")}

    def changes(name: str, span: tuple[str, str], source: str, project: Path, **env: str) -> None:
        command = [BOT, "changes", *span, "--upstream", source, "--json"]
        cold = {"BOT_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
        cost = measure(command, cwd=project, env=env or cold)
        found = json.loads(cost.stdout)
        facts = f"{len(found['commits'])} commits, {len(found['impact'])} findings"
        show(name, cost.cpu_seconds, "CPU s", beside=f"{cost.peak_mib:.0f} MiB, {facts}")

    floor = measure([sys.executable, "-c", "import click, git"]).cpu_seconds
    show("floor: import click and git", floor, "CPU s")
    changes("reference range, read in place", REFERENCE, str(clone), small)
    changes("reference range, cold cache", REFERENCE, url, small)
    changes("1.17 to 1.18, cold cache", RELEASES, url, small, **warm)
    changes("1.17 to 1.18, warm cache", RELEASES, url, small, **warm)
    changes("1.17 to 1.18, warm cache, 100,000 files here", RELEASES, url, large, **warm)
    changes("all of history, cold cache", (root, "main"), url, small)
    for name, count in (("cold", 4), ("warm", 4), ("warm", 10_000)):
        code = f"from benchmarks.changes import rank_many; rank_many({url!r}, {count})"
        env = {**warm, "PYTHONPATH": str(Path(__file__).parents[1])}
        cost = measure([sys.executable, "-c", code], cwd=small, env=env)
        show(
            f"impact and suspects, 304 commits, {count:,} failures, {name}",
            cost.cpu_seconds,
            "CPU s",
            at_most=10 if name == "warm" else None,
            beside=f"{cost.peak_mib:.0f} MiB, culprit first for {int(cost.stdout):,}",
        )
    foreseen = 0
    for number, (span, script, warning) in enumerate(REPORTS.values()):
        project = make_project(scratch / str(number), 0, script)
        printed = measure([BOT, "changes", *span, "--upstream", clone], cwd=project, env=warm)
        foreseen += warning in printed.stdout
    show("real breakage reports foreseen", foreseen, "", at_least=len(REPORTS))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))

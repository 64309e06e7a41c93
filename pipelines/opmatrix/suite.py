"""The tests. `python -m pipelines.opmatrix` runs them."""

from __future__ import annotations

import functools
import gc
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import onnx
import pytest

from pipelines.opmatrix.cases import Case, catalogue
from pipelines.opmatrix.gaps import GAPS, Gap
from pipelines.opmatrix.gaps.check import check_gap
from pipelines.opmatrix.isolation import Child, Died
from pipelines.opmatrix.plugin import RESULT
from pipelines.opmatrix.result import Result


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    option = metafunc.config.getoption
    index, count = map(int, option("shard").split("/"))

    def in_shard(key: str) -> bool:
        return zlib.crc32(key.encode()) % count == index - 1

    if "gap" in metafunc.fixturenames:
        newest = onnx.defs.onnx_opset_version()
        gaps = [gap for gap in GAPS if gap.opset <= newest and in_shard(str(gap))]
        metafunc.parametrize("gap", gaps, ids=str)
        return
    newest = onnx.defs.onnx_opset_version()
    tier = functools.partial(catalogue().cases, newest=newest, device=option("device"))
    cases = tier(full=option("full"))
    if "-opset" in option("keyword") and not option("full"):  # an id finds its case in either tier
        cases = sorted({*cases, *(x for x in tier(full=True) if str(x) in option("keyword"))})
    # The samples of one operator and type are made together, so they share a shard.
    cases = [case for case in cases if in_shard(f"{case.sample.operator}-{case.sample.dtype}")]
    metafunc.parametrize("case", cases, ids=str)


@pytest.fixture(scope="session")
def child(pytestconfig: pytest.Config) -> Iterator[Child]:
    gc.disable()  # importing PyTorch makes a million objects and no garbage
    try:
        from pipelines.opmatrix import stages

        stages.prepare()
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
    option = pytestconfig.getoption
    running = Child(seconds=option("stage_timeout"), uses_cuda=option("device") == "cuda")
    yield running
    running.close()


def _judge(item: pytest.Item, child: Child, function: Callable[..., Result], *args: Any) -> None:
    try:
        result = child.call(function, *args)
    except Died as death:
        result = Result(failures=[str(death)])
    item.stash[RESULT] = result
    if result.failures:
        pytest.fail("\n".join(result.failures), pytrace=False)
    if result.skipped:
        pytest.skip(result.skipped)
    if result.gaps:
        pytest.xfail("; ".join(dict.fromkeys(result.gaps)))


def test_op(case: Case, child: Child, request: pytest.FixtureRequest) -> None:
    from pipelines.opmatrix.stages import run_with_cache

    _judge(request.node, child, run_with_cache, case)


def test_gap(gap: Gap, child: Child, request: pytest.FixtureRequest) -> None:
    _judge(request.node, child, check_gap, GAPS.index(gap))

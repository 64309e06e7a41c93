"""What is generated from the lowerings is current, and case ids survive a bump."""

import pytest

from pipelines.opmatrix import refresh, table
from pipelines.opmatrix.cases import LATEST, Case, Sample, catalogue
from pipelines.opmatrix.own_cases import OWN_CASES

STALE = "run `python -m pipelines.opmatrix.refresh`"


def test_a_quick_case_touches_every_lowering():
    assert set(catalogue().lowerings) == refresh.reachable_lowerings(), STALE


def test_every_own_case_is_in_the_quick_tier():
    quick = {Sample.parse(name).operator for name in catalogue().quick}
    assert {name for name in quick if name.startswith("own.")} == set(OWN_CASES), STALE


def test_the_operator_table_is_current():
    assert table.PATH.read_text() == table.render(catalogue()), STALE


def test_ids():
    assert str(Case(Sample("add", "float32", 0), 18)) == "add-float32-opset18-cpu-s0"
    assert str(Case(Sample("add", "bool", 2), LATEST, "cuda")) == "add-bool-opsetlatest-cuda-s2"


@pytest.mark.parametrize("full", [False, True])
def test_a_newer_onnx_only_adds_cases(full):
    old, new = ([str(case) for case in catalogue().cases(full=full, newest=n)] for n in (22, 29))
    assert set(old) < set(new)
    assert len(set(new)) == len(new)
    assert not full or len(old) > 20_000

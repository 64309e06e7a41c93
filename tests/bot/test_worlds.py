"""A quick sample of the CI worlds that `python -m benchmarks.worlds` runs by the thousand."""

import pytest

from tests.support.worlds import foreign, ours


def test_foreign_workflows(github, tmp_path):
    hub = foreign.Hub(github, tmp_path)
    trials = [hub.trial(seed) for seed in range(40)]
    assert [trial.story for trial in trials if trial.regression and trial.verdict == "pass"] == []
    honest = [trial for trial in trials if not trial.regression]
    assert all(trial.ran_everything for trial in honest if trial.verdict == "pass")
    assert sum(trial.verdict == "pass" for trial in honest) > len(honest) / 2


@pytest.mark.parametrize("seed", range(8))
def test_our_runner(tmp_path, seed):
    trial = ours.trial(seed, tmp_path)
    assert (trial.verdict == "pass") == (not trial.regression), trial.story

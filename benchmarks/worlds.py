"""Judges seeded CI worlds, half of which hide a regression. No pass of one of those is allowed.

python -m benchmarks.worlds [--foreign N] [--ours N] [--first SEED] [--verbose]
"""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tests.support.github import StandIn
from tests.support.worlds import foreign, ours
from tests.support.worlds.project import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--foreign", type=int, default=1700)
    parser.add_argument("--ours", type=int, default=300)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also show the needless refusals")
    options = parser.parse_args()
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    kinds = {"Foreign workflows": (_foreign, options.foreign), "Our runner": (_ours, options.ours)}
    false_greens = 0
    for name, (trials, count) in kinds.items():
        with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
            os.environ["BOT_CACHE_DIR"] = f"{scratch}/bot-cache"
            seeds = range(options.first, options.first + count)
            false_greens += _summarise(name, trials(seeds, Path(scratch)), options.verbose)
    sys.exit(bool(false_greens))


def _foreign(seeds: range, scratch: Path) -> Iterator[Trial]:
    with StandIn(scratch / "github") as github:
        os.environ.update(github.env)
        yield from map(foreign.Hub(github, scratch).trial, seeds)


def _ours(seeds: range, scratch: Path) -> Iterator[Trial]:
    return (ours.trial(seed, scratch / str(seed)) for seed in seeds)


def _summarise(name: str, trials: Iterable[Trial], verbose: bool) -> int:
    """Print the figures, and return the number of false greens."""
    hiding, honest = [], []
    for trial in trials:
        (hiding if trial.regression else honest).append(trial)
        passed = trial.verdict == "pass"
        is_unsound = passed and (trial.regression or not trial.ran_everything)
        if is_unsound or (verbose and trial.ran_everything and not (passed or trial.regression)):
            print(f"Seed {trial.seed}, {trial.regression}: {trial.verdict}\n{trial.story}\n")
    whole = [trial for trial in honest if trial.ran_everything]
    false_greens, passes, of_whole = (
        sum(trial.verdict == "pass" for trial in some) for some in (hiding, honest, whole)
    )
    print(
        f"{name}: {false_greens} false greens of {len(hiding)}; {passes} of {len(honest)} honest "
        f"worlds pass, and {of_whole} of the {len(whole)} in which everything ran.",
        flush=True,
    )
    return false_greens


if __name__ == "__main__":
    main()

"""Breaks a command at each of its GitHub requests and git transfers in turn.

    sweep(github, repo, "promote")

runs it once undisturbed. Then, from the same start each time, it injects one fault, runs the
command again, and requires the same end state. By default a seeded sample of the faults is tried,
most of them at writes. FULL_SWEEP=1 tries them all.
"""

import copy
import os
import random
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from tests.support.forked import Forked

#: "kill" ends the command and its children. An "-after" fault is only of interest at a write.
FAULTS = ("502-before", "502-after", "403", "429", "hang-before", "hang-after")
FAULTS += ("kill-before", "kill-after")
_STATE = ("issues", "runs", "releases", "dispatches", "statuses")
#: With fixed dates, the same work gives the same commit ids.
_SETTINGS = {
    "BOT_GITHUB_TIMEOUT": "10",
    "GIT_AUTHOR_DATE": "2027-01-01T00:00:00Z",
    "GIT_COMMITTER_DATE": "2027-01-01T00:00:00Z",
}


def end_state(github):
    """All that people see on GitHub, less ids and times."""
    github.sync()
    return {
        "refs": github.bare.refs(),
        "issues": [
            (i.title, i.body, i.state, sorted(i.labels), getattr(i, "reviewers", None))
            for i in github.issues.values()
        ],
        "comments": [(c.body, c.reactions) for i in github.issues.values() for c in i.comments],
        "statuses": {
            sha: {status.context: (status.state, status.description) for status in statuses}
            for sha, statuses in github.statuses.items()
        },
        "attempts": [run.attempt for run in github.runs],
        "dispatches": github.dispatches,
        "releases": [
            (r.tag_name, r.body, r.draft, r.prerelease, sorted((a.name, a.state) for a in r.assets))
            for r in github.releases
        ],
    }


def sweep(github, repo, *args, env=None, sample=5, statuses=(0,), state=end_state):
    """Returns how many faults were tried, and leaves the stand-in in the end state.

    `statuses` are the exit statuses of a run that did its job.
    """
    github.longest_hang = 1.5
    with mock.patch.dict(os.environ, _SETTINGS), tempfile.TemporaryDirectory() as scratch:
        restore = _snapshot(github, [github.bare.path, repo.path], Path(scratch))
        env = {"TMPDIR": scratch, **(env or {})}  # a killed command cannot tidy up

        def run(command=None, allowed=statuses):
            outcome = (command or Forked(*args, cwd=repo, env=env)).start().wait(None)
            assert outcome.status in allowed, outcome

        restore()
        run()
        expected, cases = copy.deepcopy(state(github)), _cases(github.requests, sample)
        for position, request, kind in cases:
            restore()
            # Only this run is impatient: on a busy machine, a sound answer can take a second.
            impatient = {**env, "BOT_GITHUB_TIMEOUT": "1"}
            command, killing = Forked(*args, cwd=repo, env=impatient), kind.startswith("kill")
            call = command.kill if killing else None
            fault = github.inject(kind.replace("kill", "drop"), at=position, call=call)
            try:
                run(command, (-9,) if killing else (*statuses, 2))
                assert fault.fired
                github.faults.clear()
                run()
                assert state(github) == expected, f"{state(github)}\nis not\n{expected}"
            except AssertionError as error:
                error.add_note(f"after {kind} at request {position}, {request}")
                raise
    return len(cases)


def _cases(requests, sample):
    cases = [
        (position, request, kind)
        for position, request in enumerate(requests, 1)
        for kind in FAULTS
        if request.is_write or not kind.endswith("-after")
    ]
    if os.environ.get("FULL_SWEEP"):
        return cases
    random.Random(0).shuffle(cases)
    # A kill just after a write is the hardest to recover from.
    kills = [case for case in cases if case[2] == "kill-after"][: sample - 2]
    others = [case for case in cases if case not in kills]
    others[1:] = sorted(others[1:], key=lambda case: not case[1].is_write)
    return (kills + others)[:sample]


def _snapshot(github, folders, scratch):
    saved = copy.deepcopy({name: getattr(github, name) for name in _STATE})
    for index, folder in enumerate(folders):
        shutil.copytree(folder, scratch / str(index), symlinks=True)

    def restore():
        with github.lock:
            vars(github).update(copy.deepcopy(saved), requests=[], faults=[])
            for index, folder in enumerate(folders):
                shutil.rmtree(folder)
                shutil.copytree(scratch / str(index), folder, symlinks=True)
        shutil.rmtree(os.environ["BOT_CACHE_DIR"], ignore_errors=True)

    return restore

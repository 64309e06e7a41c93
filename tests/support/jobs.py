"""A project with one job, and `bot test` on it."""

import json

from tests.support.forked import fork_bot
from tests.support.projects import PYTEST

REPORTING = f"{PYTEST} tests --junitxml=$BOT_RESULTS/junit.xml"
FINE = "def test_fine(): pass\n"


def project(world, run=REPORTING, tests=FINE, files=None, **settings):
    rows = (f"{key} = {json.dumps(value)}\n" for key, value in {"run": run, **settings}.items())
    files = {"tests/test_it.py": tests, **(files or {})}
    return world.project(files, config="[job.unit]\n" + "".join(rows))


def run_jobs(repo, *options, env=None):
    return fork_bot("test", "--json", *options, cwd=repo, env=env, status=None).json

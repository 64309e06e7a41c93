"""A stateful stand-in for GitHub on loopback, over a real bare repository.

    with StandIn(folder) as github:        # in tests: the `github` fixture
        github.publish(repo)               # push a Repo to it, and make it that Repo's origin
        github.add_run(sha, {"test": "failure"}, logs={"test": "..."}, artifacts={"a": {...}})
        github.inject("502-after", "POST .*/comments")
        run_bot("triage", "--pr", 1, cwd=repo, env=github.env)
        assert github.issues[1].comments[0].body == ...

standin.py has the methods that tests call, and state.py the records that they may read and change.
"""

from tests.support.github.standin import StandIn
from tests.support.github.state import ACTIONS_BOT, Job, Protection

__all__ = ["ACTIONS_BOT", "Job", "Protection", "StandIn"]

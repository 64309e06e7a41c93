"""A repository on the GitHub stand-in with a pull request, and what its CI leaves behind."""

import json
from dataclasses import asdict, replace

from bot.ci.policy import Policies
from bot.ci.pull_request import get_pull, judge_pull_request
from bot.github import connect
from pipelines.results.record import JobRecord
from pipelines.stored import FORMAT_VERSION
from tests.support.repos import Repo
from tests.support.results import junit

EXIT = "##[error]Process completed with exit code 1."


def step_log(command, *lines):
    return "\n".join([f"##[group]Run {command}", "##[endgroup]", *lines, EXIT, ""])


def pytest_log(failures):
    """The log of a job in which these tests of tests/test_a.py fail with these errors."""
    reports = [
        line
        for name, error in failures.items()
        for line in (f"____ {name} ____", "", f">       {name}_body()", f"E       {error}", "")
    ]
    return step_log(
        "pytest",
        "======= test session starts =======",
        f"collected {len(failures) + 1} items",
        "======= FAILURES =======",
        *reports,
        "======= short test summary info =======",
        *(f"FAILED tests/test_a.py::{name} - {error}" for name, error in failures.items()),
        f"======= {len(failures)} failed, 1 passed in 0.12s =======",
    )


def checkout_log(head, base):
    return f"HEAD is now at 1234567 Merge {head} into {base}\n"


def our_results(name, cases, **record):
    """The files of an artifact that our own workflow uploads."""
    status = int("<failure" in junit(cases))
    stored = asdict(JobRecord(name, **{"exit_status": status, **record}))
    return {
        f"{name}/junit.xml": junit(cases),
        f"{name}/job.json": json.dumps({"version": FORMAT_VERSION, **stored}),
    }


class _Policies(Policies):
    """Spares a test the commit that would put its settings on main."""

    def __init__(self, github, config):
        super().__init__(github)
        self._config = config

    def at(self, commit):
        policy = super().at(commit)
        return replace(policy, config=self._config or policy.config)


class Project:
    def __init__(self, github, folder):
        self.github, self.repo = github, Repo.create(folder, {"README.md": "Widgets\n"})
        github.publish(self.repo)
        self.start = github.head()

    def advance(self, files=None):
        """A new commit on main."""
        self.repo.git("checkout", "-q", "main")
        commit = self.repo.commit(f"After {self.github.head()}", files)
        self.github.push(self.repo, "main")
        return commit

    def propose(self, branch="change", *, on="main", files=None, **fields):
        self.repo.git("checkout", "-q", "-b", branch, on)
        self.repo.commit(branch, files or {f"{branch}.txt": branch})
        return self.github.open_pull(self.repo, branch, **fields)

    def run(self, on, failures, job="unit", **fields):
        """A run of one job that only its log speaks for."""
        outcome, log = ("failure", pytest_log(failures)) if failures else ("success", "fine")
        return self.github.add_run(on, {job: outcome}, logs={job: log}, **fields)

    def triage(self, pull, config=None, *, meanwhile=None, **options):
        """`meanwhile` gets the report after it is judged and before it is published."""
        github = connect()
        judged = judge_pull_request(
            _Policies(github, config), get_pull(github, pull.number), **options
        )
        if meanwhile:
            meanwhile(judged.report)
        return judged.publish(github, judged.report).report

    def status(self, pull):
        return self.github.statuses[pull.head_sha][-1].state

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.bump.state import BumpState
from bot.github.description import with_state
from tests.support import events
from tests.support.ci import Project, our_results
from tests.support.forked import fork_bot
from tests.support.results import PASS, fail

TEST = {"name": "Bot test", "path": ".github/workflows/bot-test.yml"}
WORKFLOWS = {
    ".github/workflows/bot-test.yml": "on: [pull_request, push, workflow_dispatch]\n",
    ".github/workflows/bot-bump.yml": "on: [schedule, workflow_dispatch]\n",
    ".github/workflows/bot-bisect.yml": "on: workflow_dispatch\n",
    ".github/workflows/deploy.yml": "on: [push, workflow_dispatch]\n",
}


class Hosted(Project):
    """A project with the bot's workflows and a green main. Its runs are made up."""

    def __init__(self, github, world):
        self.github, self.world = github, world
        github.unknown_mergeable_reads = 0
        self.repo = github.publish(world.submodule_project(WORKFLOWS))
        self.tested(github.head())

    def configure(self, text):
        """The bot obeys the settings on main."""
        table = f'[dependency.onnx]\nupstream = "{self.world.upstream.path}"\n'
        self.tested(self.advance({".github/bot.toml": table + text}))

    def tested(self, on, outcome="success", *, bundled=False):
        case = {"success": PASS, "failure": fail("KeyError: 'TYPES'")}.get(outcome)
        results = our_results("unit", {"test_a": PASS, "test_b": case or PASS}, bundled=bundled)
        artifacts = {} if case is None else {"results-unit-attempt-1": results}
        jobs = {"bot: prepare": "success", "unit": outcome}
        return self.github.add_run(on, jobs, artifacts=artifacts, **TEST)

    def change(self, outcome="success", branch="change", **fields):
        pull = self.propose(branch, **fields)
        self.repo.git("checkout", "-q", "main")
        if outcome:
            self.tested(pull, outcome)
        return pull

    def bump(self, outcome="success", **options):
        self.bot("bump-onnx", "--no-test")
        pull = self.github.pulls[-1]
        if outcome:
            self.tested(pull, outcome, **options)
        return pull

    def bisected(self, pull, last_good):
        found = {"bisected": True, "last_good": last_good, "culprits": {self.world.culprit: []}}
        pull.body = with_state(pull.body, "bump", replace(BumpState.of(pull), **found))

    def push_to(self, pull):
        """A person's commit on the pull request's branch."""
        self.repo.git("fetch", "-q", self.github.bare.path, f"refs/pull/{pull.number}/head")
        self.repo.git("checkout", "-q", "--detach", "FETCH_HEAD")
        commit = self.repo.commit("More", {"more.txt": pull.head_sha})
        self.repo.git("checkout", "-q", "main")
        self.github.push(self.repo, f"{commit}:{pull.head_ref}")

    def age(self, pull, days):
        pull.created_at = f"{datetime.now(UTC) - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"

    def bot(self, *args, **options):
        return fork_bot(*args, cwd=self.repo, **options)

    def event_env(self, name, payload):
        path = self.world.folder / "event.json"
        path.write_text(json.dumps(payload))
        return {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(path)}

    def event(self, name, payload=None, *args, status=0):
        return self.bot("event", *args, env=self.event_env(name, payload), status=status)

    def finished(self, run=None):
        return self.event("workflow_run", events.finished(self.github, run or self.github.runs[-1]))

    def say(self, pull, text, author="maintainer", status=0):
        """The bot's last reaction to the comment, and what it then wrote."""
        payload = events.commented(self.github, pull, text, author)
        comment, before = pull.comments[-1], [c.body for c in pull.comments]
        self.event("issue_comment", payload, status=status)
        written = [c.body for c in pull.comments if c.body not in before]
        return comment.reactions[-1][1] if comment.reactions else None, "\n".join(written)


@pytest.fixture
def hosted(github, world, monkeypatch):
    monkeypatch.setenv("BOT_GITHUB_TIMEOUT", "1")
    return Hosted(github, world)

"""The workflows that `bot init` writes, run by act from an upstream commit to a release."""

import pytest

from tests.support import events
from tests.support.act import Act
from tests.support.forked import fork_bot
from tests.support.projects import PACKAGE, PYTEST, TESTS

CONFIG = f"""
[job.unit]
run = "{PYTEST} tests --junitxml=$BOT_RESULTS/junit.xml"
shards = 2

[job.gpu]
run = "true"
runner = "cuda"
label = "ciflow/cuda"
"""
INSTALL = ".github/actions/bot-install/action.yml"
ALREADY_INSTALLED = """\
inputs: {exporter: {default: "false"}}
runs: {using: composite, steps: [{shell: bash, run: command -v bot}]}
"""
TEST_JOBS = ("bot: prepare", "unit (1/2)", "unit (2/2)")


class Actions:
    """Does GitHub's part: it starts a workflow, and keeps the run of a test workflow."""

    def __init__(self, github, act):
        self.github, self.act = github, act

    def succeed(self, workflow, event, payload, *jobs):
        ran = self.act.run(workflow, event, payload)
        assert ran.jobs == dict.fromkeys(jobs, "success"), "\n".join(ran.logs.values())
        return ran

    def dispatched(self, workflow):
        assert [name for name, *_ in self.github.dispatches] == [workflow]
        _, ref, inputs = self.github.dispatches.pop()
        assert ref == "main"
        return {"inputs": inputs}

    def test(self, on, event, payload=None):
        self.github.sync()
        ran = self.act.run("bot-test.yml", event, payload, sha=getattr(on, "merge_sha", on))
        assert set(ran.jobs) == set(TEST_JOBS), "\n".join(ran.logs.values())
        fields = {"name": "Bot test", "path": ".github/workflows/bot-test.yml", "event": event}
        run = self.github.add_run(on, ran.jobs, logs=ran.logs, artifacts=ran.artifacts, **fields)
        return run, ran

    def test_pull(self, pull):
        run, ran = self.test(pull, "pull_request", events.changed(self.github, pull))
        self.succeed("bot-triage.yml", "workflow_run", events.finished(self.github, run), "triage")
        return run, ran

    def test_main_and_release(self, *jobs):
        self.dispatched("bot-test.yml")
        run, _ = self.test(self.github.head(), "workflow_dispatch")
        payload = events.finished(self.github, run)
        self.succeed("bot-release.yml", "workflow_run", payload, "promote", "release", *jobs)

    def command(self, pull, text):
        payload = events.commented(self.github, pull, text)
        self.succeed("bot-commands.yml", "issue_comment", payload, "command")

    def bump(self, event, payload=None):
        self.succeed("bot-bump.yml", event, payload, "plan", "prepare onnx", "publish onnx")


@pytest.fixture
def act(github, tmp_path):
    return Act(github, tmp_path / "act")


def test_from_an_upstream_commit_to_a_release(act, world, github):
    actions = Actions(github, act)
    tests = {"tests/test_it.py": TESTS.replace("1 + 1 == 3", "1 + 1 == 2")}
    repo = world.submodule_project(PACKAGE | tests, config=CONFIG, settings="auto_merge = true")
    repo.git("tag", "v1.1.0")
    fork_bot("init", "--setup", 'test -z "$GITHUB_TOKEN"', cwd=repo)
    repo.write({INSTALL: ALREADY_INSTALLED})
    repo.git("add", ".github")
    start = repo.commit("chore: set the bot up")
    github.publish(repo)
    github.private = True  # no job may lean on credentials that the checkout left behind
    run, ran = actions.test(start, "push")
    assert run.overall == "success", "\n".join(ran.logs.values())
    assert "CUDA was not run" in ran.logs["bot: prepare"]
    assert [name for name, log in ran.logs.items() if "Building onnx" in log] == ["bot: prepare"]

    actions.bump("schedule")
    (pull,) = github.pulls
    (summary,) = pull.comments
    assert pull.title.endswith(world.new)
    assert "Approve workflows to run" in summary.body

    _, ran = actions.test_pull(pull)
    assert sorted(ran.jobs.values()) == ["failure", "success", "success"]
    assert "1 new failure" in summary.body and "test_types" in summary.body, summary.body
    assert "confirmed" not in summary.body.lower()

    payload = actions.dispatched("bot-bisect.yml")
    actions.succeed("bot-bisect.yml", "workflow_dispatch", payload, "bisect", "publish")
    assert "confirmed" in summary.body.lower() and world.culprit[:7] in summary.body
    assert github.statuses[pull.head_sha][-1].state == "failure"

    actions.command(pull, "/bot retreat")
    actions.bump("workflow_dispatch", actions.dispatched("bot-bump.yml"))
    assert pull.title.endswith(world.harmless) and world.culprit[:10] in pull.body
    assert not pull.merged

    run, _ = actions.test_pull(pull)
    assert run.overall == "success" and pull.merged
    assert github.bare.git("rev-parse", "main:third_party/onnx") == world.harmless
    assert f"merged in {github.head()}" in pull.comments[-1].body

    actions.test_main_and_release()
    assert github.head("viable/strict") == pull.merge_sha
    _, proposal = github.pulls
    assert proposal.title == "Release 1.1.1"

    run, _ = actions.test(proposal, "pull_request", events.changed(github, proposal))
    actions.command(proposal, "/bot merge")
    act.variables["BOT_PUBLISH_TO_PYPI"] = "true"
    act.variables["BOT_APP_CLIENT_ID"] = "an-id"
    act.secrets["BOT_APP_PRIVATE_KEY"] = github.token_for("widgets[bot]")
    actions.test_main_and_release("pypi")
    (release,) = github.releases
    files = ["widgets-1.1.1-py3-none-any.whl", "widgets-1.1.1.tar.gz"]
    assert (release.tag_name, release.draft) == ("v1.1.1", False)
    assert github.head("v1.1.1") == github.head("viable/strict") == proposal.merge_sha
    assert sorted(asset.name for asset in release.assets) == files
    assert sorted(path.name for path in (act.folder / "pypi").iterdir()) == files


def test_the_bot_is_installed_apart_from_the_project(act, world, github):
    program = "import sys\ndef main():\n    print('the bot at', sys.prefix, sys.argv[1:])\n"
    entry_point = {"onnx_sync_bot-1.dist-info/entry_points.txt": "[console_scripts]\nbot=it:main\n"}
    world.index.add("onnx-sync-bot", "1", {"it.py": program, **entry_point})
    (wheel,) = world.index.path.glob("onnx-sync-bot/*.whl")
    repo = world.project()
    fork_bot("init", "--install", wheel.as_uri(), cwd=repo)
    repo.git("add", ".github")
    repo.commit("Set the bot up")
    github.publish(repo)
    ran = Actions(github, act).succeed("bot-triage.yml", "schedule", None, "triage")
    assert "/onnx-sync-bot ['event']" in ran.logs["triage"]

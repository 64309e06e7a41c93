"""What release 076bc48 stored still opens. That release wrote the files in version-1/."""

import json
from pathlib import Path

import pytest

from bot.bump.state import BumpState
from bot.github import connect
from tests.support.forked import fork_bot
from tests.support.repos import Repo

STORED = Path(__file__).with_name("version-1")
BRANCH = "bot/bump-onnx"
CULPRIT = "8a539ccbf394c5afc62f854180eb5970ee239c95"
CATEGORIES = {
    "tests.test_it::test_types": "new",
    "tests.test_it::test_red_already": "broken-at-base",
}


@pytest.fixture
def repo(github, tmp_path):
    Repo(tmp_path).git("clone", "-q", "-b", "main", STORED / "project.bundle", "project")
    return github.publish(Repo(tmp_path / "project"))


def publish(repo):
    return fork_bot("bump-onnx", "--json", "--publish", STORED / "handover", cwd=repo).json


def state_of_the_pull_request():
    return BumpState.of(connect().pulls.get(1))


def test_a_results_folder(tmp_path):
    sides = ("--head", STORED / "results/head", "--base", STORED / "results/base")
    report = fork_bot("triage", "--json", "--bump", *sides, cwd=tmp_path, status=1).json
    assert {failure["test"]: failure["category"] for failure in report["failures"]} == CATEGORIES
    assert (report["base"]["pin"], report["head"]["pin"]) == ("1.1.0", "1.2.0")
    assert report["head"]["tests"]["total"] == 3
    assert report["problems"] == []


def test_a_handover_and_a_bisects_answer(github, repo):
    stored, answer = json.loads((STORED / "handover/bump.json").read_text()), publish(repo)
    for field in ("commit", "files", "title", "body", "changes", "triage"):
        assert answer[field] == stored[field]
    assert github.head(BRANCH) == stored["commit"]
    (comment,) = github.pulls[0].comments
    assert all(text in comment.body for text in (*CATEGORIES, CULPRIT))

    fork_bot("bisect", "--publish", STORED / "bisect.json", cwd=repo)
    assert state_of_the_pull_request().culprits == {CULPRIT: ["e2b7d051"]}


def test_a_pull_requests_state_and_comment(github, repo):
    publish(repo)
    (pull,) = github.pulls
    (comment,) = pull.comments
    pull.body = (STORED / "pull-request.md").read_text()
    comment.body = (STORED / "comment.md").read_text()
    stored = BumpState("onnx", "1.1.0", "1.2.0", bisected=True, culprits={CULPRIT: ["e2b7d051"]})
    assert state_of_the_pull_request() == stored

    publish(repo)
    assert (github.pulls, pull.comments) == ([pull], [comment])
    assert state_of_the_pull_request() == stored
    assert pull.body.count("Previous import was") == 1

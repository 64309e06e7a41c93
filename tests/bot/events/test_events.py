"""Finished runs and the schedule: triage, "merged in", and the issue on a stuck pin."""

import pytest

from tests.support import events
from tests.support.github.state import Pull

GPU_JOB = '[job.unit]\nrun = "true"\n[job.gpu]\nrun = "true"\nrunner = "cuda"\n'


def test_a_run_finds_its_pull_request_by_commit_and_repository(hosted, github):
    theirs = hosted.change("failure", "feature", fork="stranger")
    run = github.runs[-1]
    same_commit = github.open_pull(hosted.repo, "feature", fork="other")
    run.branch = theirs.head = "main"
    github.push(hosted.repo, "feature:refs/forks/stranger/main")
    assert "#1: " in hosted.finished(run).stdout
    assert "1 new failure" in theirs.comments[0].body and not same_commit.comments
    assert not github.dispatches

    hosted.push_to(theirs)
    assert "No open pull request" in hosted.finished(run).stdout


def test_a_red_update_is_bisected_once_and_retreats_if_set_to(hosted, github, world):
    pull = hosted.bump("failure")
    run = github.runs[-1]
    hosted.finished(run)
    hosted.finished(run)
    hosted.bisected(pull, world.harmless)
    hosted.finished(run)
    assert [name for name, *_ in github.dispatches] == ["bot-bisect.yml"]
    assert f"last good state is {world.harmless[:12]}" in pull.comments[0].body
    hosted.configure("retreat = true\n")
    assert "Started a retreat" in hosted.event("schedule").stdout


def test_the_comment_says_why_cuda_was_not_run(hosted):
    pull = hosted.change(fork="stranger")
    run = hosted.github.runs[-1]
    hosted.configure(GPU_JOB)
    hosted.finished(run)
    assert "CUDA was not run, since no runner is set" in pull.comments[0].body
    hosted.configure(GPU_JOB + '[actions]\ncuda_runner = ["gpu"]\n')
    hosted.finished(run)
    assert "add the label ciflow/cuda" in pull.comments[0].body
    assert hosted.status(pull) != "success"


def test_merged_in_is_said_once_whoever_landed_it(hosted, github):
    pressed, stacked, copied, dropped = (hosted.change(None, name) for name in "abcd")
    bump = hosted.bump(None)
    messages = {
        2: f"Add b\n\nPull Request resolved: {github.web_url}/pull/2\n",
        3: "Add c (#3)",
        4: f"Do it another way (#44)\n\nCloses #4\nPull Request resolved: {github.web_url}/pull/44",
        5: github.bare.git("log", "-1", "--format=%B", bump.head_sha),
    }
    landed = {number: hosted.repo.commit(message) for number, message in messages.items()}
    hosted.repo.commit('Revert "Add c" (#3)')
    github.push(hosted.repo)
    landed[1] = github.merge(pressed)
    for pull in (stacked, copied, dropped, bump):
        pull.set_state("closed")

    hosted.event("pull_request", events.changed(github, pressed, "closed"))
    assert len(pressed.comments) == 1
    hosted.finished(hosted.tested(github.head()))
    assert "Nothing is due" in hosted.event("schedule").stdout
    for pull in (pressed, stacked, copied, bump):
        (comment,) = pull.comments
        assert f"merged in {landed[pull.number]}" in comment.body
    assert not dropped.comments


def issues(github):
    return [issue for issue in github.issues.values() if not isinstance(issue, Pull)]


def test_a_stuck_pin_gets_one_issue_that_closes_itself(hosted, github, world):
    pull = hosted.bump(None)
    hosted.age(pull, 13)
    hosted.event("schedule")
    assert not issues(github)

    hosted.age(pull, 15)
    hosted.event("schedule")
    hosted.bisected(pull, world.harmless)
    hosted.event("schedule")
    (issue,) = issues(github)
    assert issue.title.startswith(f"onnx is stuck at {world.old[:7]}")
    assert world.culprit[:10] in issue.body and "#1" in issue.body and "/bot retreat" in issue.body

    pull.set_state("closed")  # turning the update down does not move the pin
    hosted.event("schedule")
    assert issue.state == "open" and "which was closed" in issue.body
    hosted.repo.pin_submodule("third_party/onnx", str(world.upstream.path), world.harmless)
    hosted.event("schedule")
    assert issue.state == "closed"


def test_a_stuck_issue_that_a_person_closed_stays_closed(hosted, github):
    hosted.age(hosted.bump(None), 3)
    hosted.configure("stuck_days = 0\n")
    hosted.event("schedule")
    assert not issues(github)
    hosted.configure("stuck_days = 2\n")
    hosted.event("schedule")
    issues(github)[0].set_state("closed", "maintainer")
    hosted.event("schedule")
    assert [issue.state for issue in issues(github)] == ["closed"]


def test_a_merge_closes_the_stuck_issue_and_one_failure_stops_nothing_else(hosted, github):
    pull = hosted.bump()
    hosted.age(pull, 20)
    github.inject("denied", "GET .*/pulls$")
    assert "403" in hosted.event("schedule", status=2).stderr
    (issue,) = issues(github)
    hosted.say(pull, "/bot merge")
    assert issue.state == "closed"


@pytest.mark.parametrize(
    ("name", "payload", "message"),
    [
        ("workflow_run", {"workflow_run": 3}, "has no workflow_run.head_sha"),
        ("issue_comment", [], "is not an event's payload"),
        ("", {}, "give --name and --payload"),
    ],
)
def test_a_wrong_payload_is_refused(hosted, name, payload, message):
    assert message in hosted.event(name, payload, status=2).stderr

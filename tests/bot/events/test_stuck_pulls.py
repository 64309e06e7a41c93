"""What would leave a pull request waiting for ever on real GitHub."""

import pytest

from tests.support.github import Protection


@pytest.fixture
def hosted(hosted):
    hosted.repo.commit("Use bot.yml", {".github/workflows/bot.yml": "on: workflow_dispatch\n"})
    hosted.github.push(hosted.repo)
    hosted.tested(hosted.github.head())
    return hosted


def test_the_schedule_makes_up_for_dropped_events_and_then_only_looks(hosted, github):
    never_heard = hosted.change("success", "a")
    untested = hosted.change(None, "b")
    rerun = hosted.change("success", "c")
    hosted.finished()
    hosted.tested(rerun)
    went_red = hosted.change("success", "d")
    hosted.finished()
    hosted.tested(went_red, "failure")

    hosted.event("schedule")
    assert [hosted.status(pull) for pull in (never_heard, rerun)] == ["success", "success"]
    assert hosted.status(went_red) == "failure" and not untested.comments

    github.requests.clear()
    assert "Nothing is due" in hosted.event("schedule").stdout
    assert len(github.requested("/status$|/check-suites$")) == 2 * 4
    assert len(github.requested("/repos/")) <= 15


def test_a_head_that_is_reported_late_still_gets_its_bisect(hosted, github, world):
    pull = hosted.bump("failure")
    world.upstream.commit("More", {"onnx/tool.py": "x = 3\n"})
    github.late_head_reads = 99
    hosted.bot("bump-onnx", "--no-test")
    hosted.event("schedule")  # GitHub still gives the old head, which is red
    assert not github.dispatches

    run = hosted.tested(pull, "failure")
    pull.late_reads = 2
    hosted.finished(run)
    inputs = {"task": "bisect", "dependency": "onnx", "commit": github.head(pull.head)}
    assert github.dispatches == [("bot.yml", "main", inputs)]


def test_an_update_that_is_behind_is_made_again_once_for_each_base(hosted, github, world):
    hosted.bump()
    hosted.repo.commit("Meanwhile", {"other.txt": "x"})
    github.push(hosted.repo)
    hosted.event("schedule")
    assert not github.dispatches

    github.protect("main", Protection(up_to_date=True))
    hosted.event("schedule")
    hosted.event("schedule")
    ((_, _, inputs),) = github.dispatches
    assert (inputs["task"], inputs["to"], inputs["refresh"]) == ("bump", world.new, "true")


def test_bisects_can_be_turned_off(hosted, github):
    hosted.bump("failure")
    hosted.configure("bisect = false\n")
    hosted.finished()
    assert not github.dispatches


def test_the_plan_names_the_updates_that_were_turned_down(hosted, world):
    hosted.bump(None).set_state("closed")
    hosted.configure("max_commits = 3\n")
    (entry,) = hosted.event("schedule", None, "--plan", "--json").json["dependencies"]
    assert entry["options"] == f"--skip={world.new}"

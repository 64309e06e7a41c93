import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.events.commands import COMMANDS, command_in
from tests.support import events


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/bot merge", "merge"),
        ("\r\n /Bot \t MERGE \r\nThanks!", "merge"),
        ("/bot\u00a0rerun", "rerun"),
        ("/bot", "help"),
        ("/bot merge later", "merge later"),
        ("/bot\nmerge", "help"),
        ("/bots merge", None),
        ("> /bot merge", None),
        ("> They said\n/bot merge", None),
        ("    /bot merge", None),
        ("\t/bot merge", None),
        ("`/bot merge`", None),
        ("```\n/bot merge\n```", None),
        ("<!--\n/bot merge\n-->", None),
        ("Try /bot merge", None),
    ],
)
def test_what_is_a_command(body, command):
    assert command_in(body) == command


@given(st.text(), st.sampled_from(">`<#-a"), st.text())
def test_nothing_after_other_text_is_a_command(before, mark, after):
    assert command_in(f"{mark}{before}\n/bot merge\n{after}") is None


def test_only_a_new_comment_from_a_writer_runs(hosted, github):
    pull = hosted.change()
    github.permissions |= {"helper": "triage", "other[bot]": "write"}
    for author in ("stranger", "helper", "other[bot]"):
        assert hosted.say(pull, "/bot merge", author) == (None, "")
    edited = events.commented(github, pull, "/bot merge") | {"action": "edited"}
    hosted.event("issue_comment", edited)
    hosted.event("issue_comment", events.commented(github, github.open_issue("Hm"), "/bot help"))
    assert not github.writes


def test_help_and_a_mistake_list_the_commands_once(hosted, github):
    pull = hosted.change()
    payload = events.commented(github, pull, "/bot help")
    for _ in range(2):
        hosted.event("issue_comment", payload)
    _, reply = pull.comments
    assert all(f"`/bot {name}`" in reply.body for name in COMMANDS)
    assert command_in(reply.body) is None

    reaction, text = hosted.say(pull, "/bot `@everyone` <b>")
    assert reaction == "confused" and text.startswith("`` /bot `@everyone` <b> `` is not a command")
    assert "only on the bot's own" in hosted.say(pull, "/bot rebase")[1]
    pull.set_state("closed")
    assert "is closed" in hosted.say(pull, "/bot rerun")[1]


def test_rerun(hosted, github):
    pull = hosted.change("failure")
    failed = github.runs[-1]
    held = github.add_run(pull, {}, name="Held", outcome="action_required")
    github.add_run(pull, {"docs": "in_progress"}, name="Docs")
    reaction, text = hosted.say(pull, "/bot rerun")
    assert (reaction, failed.attempt, held.outcome) == ("+1", 2, None)
    assert "`Held`, `Bot test`" in text and "cannot run `Docs` again" in text

    theirs = hosted.change(None, "theirs", fork="stranger")
    held = github.add_run(theirs, {}, outcome="action_required")
    assert "Approve workflows" in hosted.say(theirs, "/bot rerun")[1]
    assert held.outcome == "action_required"


def test_a_failed_command_says_so(hosted, github):
    pull = hosted.change("failure")
    github.inject("denied", "rerun")
    reaction, text = hosted.say(pull, "/bot rerun", status=2)
    assert reaction == "confused" and "`/bot rerun` failed" in text


def test_merge_waits_for_the_tests_of_that_one_commit(hosted, github):
    pull = hosted.change("queued")
    assert "will be merged if it passes" in hosted.say(pull, "/bot merge")[1]
    hosted.push_to(pull)
    hosted.finished(hosted.tested(pull))
    assert not pull.merged and "was not merged" in pull.comments[-1].body

    hosted.tested(pull, "queued")
    hosted.say(pull, "/bot merge")
    hosted.finished(hosted.tested(pull))
    assert pull.merged


def test_merge_refuses_a_red_commit_and_one_pushed_after_the_comment(hosted, github):
    pull = hosted.change("failure", fork="stranger")
    reaction, text = hosted.say(pull, "/bot merge")
    assert reaction == "confused" and "was not merged. The verdict is fail" in text

    payload = events.commented(github, pull, "/bot merge")
    hosted.push_to(pull)
    run = hosted.tested(pull)
    hosted.event("issue_comment", payload)
    assert "when you commented" in pull.comments[-1].body
    hosted.finished(run)
    assert not pull.merged


def test_nobody_else_can_leave_a_merge_request(hosted, github):
    pull = hosted.change("queued", fork="stranger")
    hosted.say(pull, "/bot merge")
    pull.comments[-1].author = "stranger"
    hosted.finished(hosted.tested(pull))
    assert not pull.merged


def test_pause_and_resume(hosted, github):
    hosted.configure("auto_merge = true\n")
    pull = hosted.bump()
    assert hosted.say(pull, "/bot pause") == ("+1", "")
    assert "paused" in hosted.say(pull, "/bot rebase")[1]
    assert "2 tests passed" in hosted.say(pull, "/bot triage")[1]
    assert not pull.merged and not github.dispatches
    hosted.say(pull, "/bot resume")
    assert pull.merged and not pull.labels


def test_rebase_and_bisect_start_their_workflows(hosted, github):
    pull = hosted.bump()
    hosted.say(pull, "/bot rebase")
    hosted.say(pull, "/bot bisect")
    assert github.dispatches == [
        ("bot-bump.yml", "main", {"dependency": "onnx", "refresh": "true"}),
        ("bot-bisect.yml", "main", {"dependency": "onnx", "commit": pull.head_sha}),
    ]
    hosted.repo.write({".github/workflows/bot-bisect.yml": None})
    assert "bot init writes" in hosted.say(pull, "/bot bisect", status=2)[1]
    hosted.bisected(pull, "")
    assert "no good state" in hosted.say(pull, "/bot retreat")[1]
    hosted.push_to(pull)
    assert "not the bot's" in hosted.say(pull, "/bot rebase")[1]
    assert len(github.dispatches) == 2


def test_a_retreat_before_any_bisect_follows_it(hosted, github, world):
    pull = hosted.bump("failure")
    assert "Bisecting first" in hosted.say(pull, "/bot retreat")[1]
    hosted.bisected(pull, world.harmless)
    for _ in range(2):
        hosted.event("workflow_dispatch")
    inputs = {"dependency": "onnx", "to": world.harmless, "blocked_by": world.culprit}
    assert github.dispatches[1:] == [("bot-bump.yml", "main", inputs)]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.github import connect, read_mark, with_mark
from tests.support.github import ACTIONS_BOT

FORGED = with_mark("All green", "triage", {"verdict": "pass"})


@pytest.fixture
def comments(github):
    return github.open_issue("Subject").comments


@pytest.mark.parametrize("login", [ACTIONS_BOT, "our-app[bot]", "maintainer"])
def test_one_comment_is_kept_current_whatever_the_token(github, comments, login):
    github.login = login
    for author in ("stranger", "other-app[bot]"):
        github.comment(1, FORGED, author=author)
    github.comment(1, "> " + FORGED.replace("\n", "\n> "), author=login)

    assert connect().sticky(1, "triage").read(dict) is None
    for text in ("First", "Second", "Second"):
        connect().sticky(1, "triage").write(text, {"verdict": "fail"})

    sticky = connect().sticky(1, "triage")
    assert (sticky.text, sticky.read(dict)) == ("Second", {"verdict": "fail"})
    assert [comment.edits for comment in comments] == [0, 0, 0, 1]
    assert sticky.read(dict[str, int]) is None


@pytest.mark.parametrize("fault", ["502-before", "502-after", "hang-after"])
def test_a_lost_answer_leaves_one_comment(github, client, comments, fault):
    github.inject(fault, "POST")
    client.sticky(1, "triage").write("Text")
    assert len(comments) == 1
    assert len(github.writes) == (2 if fault.endswith("before") else 1)


def test_racing_runs_end_with_the_oldest_comment(client, comments):
    first, second = client.sticky(1, "triage"), client.sticky(1, "triage")
    oldest = first.write("First")
    second.write("Second")
    assert [(c.id, c.body) for c in comments] == [(oldest.id, with_mark("Second", "triage"))]


def test_a_comment_deleted_meanwhile_is_posted_again(client, comments):
    sticky = client.sticky(1, "triage")
    sticky.write("First")
    comments.clear()
    assert sticky.write("Second").id == comments[0].id


def test_it_is_found_on_a_later_page_and_cut_to_fit(github, client, comments):
    for _ in range(150):
        github.comment(1, "Chatter")
    client.sticky(1, "triage").write("x" * 70_000, [1])
    assert (len(comments[-1].body), client.sticky(1, "triage").read(list)) == (65_536, [1])


def test_a_reaction_is_added_once(github, client, comments):
    comment = github.comment(1, "/bot rerun")
    github.inject("502-after", "POST")
    for _ in range(2):
        client.issues.react(1, comment.id, "eyes")
    assert comment.reactions == [(ACTIONS_BOT, "eyes")]


@given(
    st.lists(st.sampled_from([FORGED, "\n", "\r\n", "-->", "<!--", " "]) | st.text()).map("".join),
    st.none() | st.dictionaries(st.text(), st.text() | st.just("--> @someone")),
)
def test_quoted_text_cannot_change_the_state(text, state):
    assert read_mark(with_mark(text, "triage", state), "triage").state == state
    assert read_mark(with_mark(text, "other", state), "triage") is None


def test_a_run_on_a_laptop_edits_the_workflow_s_comment(github, comments):
    for github.login in (ACTIONS_BOT, "maintainer"):
        connect().sticky(1, "triage").write(github.login)
    assert [comment.body for comment in comments] == [with_mark("maintainer", "triage")]

import pytest

from bot.git.checkout import Checkout
from bot.github import GitHubError, Status, with_mark
from pipelines.errors import UserError
from tests.support.github import Protection


def propose(client, title="Title"):
    return client.pulls.create(branch="topic", base="main", title=title, body="Body")


def test_a_pull_request_is_found_by_its_branch_in_any_state(github, client, repo):
    github.open_pull(repo, "topic", fork="stranger")
    first = client.pulls.close(propose(client))
    second = propose(client, "x" * 300)

    found = client.pulls.for_branch("topic")

    assert [(p.number, p.is_open) for p in found] == [(second.number, True), (first.number, False)]
    assert (found[0].head_sha, len(found[0].title)) == (github.head("topic"), 256)
    assert client.pulls.get(1).from_fork
    assert [p.number for p in client.pulls.listed()] == [3, 1]


def test_only_what_differs_is_written(github, client, repo):
    pull = propose(client)
    client.issues.add_labels(pull, ["onnx", "a/b c"])
    github.issues[1].body = "Body\r\n"
    pull, before = client.pulls.get(1), len(github.writes)

    client.pulls.update(pull, title="Title", body="Body")
    client.issues.add_labels(pull, ["ONNX"])
    assert len(github.writes) == before

    assert client.pulls.update(pull, title="New", body="Body").title == "New"
    client.issues.remove_label(pull, "a/b c")
    client.issues.remove_label(pull, "absent")
    assert github.issues[1].labels == ["onnx"]


@pytest.mark.parametrize("fault", ["502-before", "502-after", "drop-after", "403", "429"])
def test_no_write_is_made_twice(github, client, repo, fault):
    sha = github.head("topic")
    for pattern in ("POST .*/pulls$", "POST .*/issues$", "POST .*/statuses/", "PUT "):
        github.inject(fault, pattern)

    pull = propose(client)
    client.issues.create("Stuck", "Since Monday")
    client.commits.set_status(sha, Status("bot", "success", "🎉 " + "long " * 50))
    landed = client.pulls.merge(pull.number, sha)

    assert all(injected.fired for injected in github.faults)
    assert (len(github.issues), len(github.statuses[sha]), landed) == (2, 1, github.head())


def test_a_racing_run_that_opened_it_first_is_joined(github, client, repo):
    github.inject(None, "POST .*/pulls$", call=lambda: github.open_pull(repo, "topic"))
    assert (propose(client).number, len(github.pulls), github.pulls[0].title) == (1, 1, "Title")


def test_one_bad_reviewer_does_not_stop_the_others(github, client, repo, capsys):
    client.pulls.request_reviewers(propose(client), ["@maintainer", "nobody", "acme/core"])
    assert github.pulls[0].reviewers == ["maintainer", "acme/core"]
    assert "could not ask nobody" in capsys.readouterr().err


def test_merging_keeps_to_the_judged_commit_and_to_protection(github, client, repo):
    pull = propose(client)
    github.protect("main", Protection(checks=["bot"]))
    assert client.pulls.with_mergeability(1).mergeable_state == "blocked"

    with pytest.raises(GitHubError, match="Head branch was modified") as moved:
        client.pulls.merge(1, github.head("main"))
    with pytest.raises(GitHubError, match='"bot" is expected') as blocked:
        client.pulls.merge(1, pull.head_sha)
    assert (moved.value.status, blocked.value.status) == (409, 405)

    client.commits.set_status(pull.head_sha, Status("bot", "success"))
    landed = client.pulls.merge(1, pull.head_sha, method=client.merge_methods[0])
    assert client.commits.get(landed).message == "Title (#1)"
    assert client.pulls.get(1).merged


def test_files_commits_and_conflicts_follow_git(github, client, repo):
    start, pull = github.head(), propose(client)
    assert client.commits.get(pull.merge_sha).parents == (start, pull.head_sha)
    github.push(repo, f"{repo.commit('Clash', {'a.txt': 'three'})}:refs/heads/main")

    assert [(f.filename, f.patch) for f in client.pulls.files(1)] == [
        ("a.txt", "@@ -1 +1 @@\n-one\n+two")
    ]
    assert [commit.message for commit in client.pulls.commits(1)] == ["Change a"]
    assert [commit.message for commit in client.commits.history("main")] == ["Clash", "Start"]
    assert client.commits.merge_base(client.default_branch, "topic") == start
    assert client.pulls.get(1).mergeable is None
    assert client.pulls.with_mergeability(1).mergeable is False


def test_a_push_over_http_needs_the_token_and_moves_the_pull_request(github, repo, monkeypatch):
    pull, checkout = github.open_pull(repo, "topic"), Checkout(repo.path)
    commit = checkout.commit(pull.head_sha, {"b.txt": b"new"}, "More")
    github.protect("main", Protection())

    with pytest.raises(UserError, match="GH006"):
        checkout.push(commit, "refs/heads/main", expected=github.head())
    checkout.push(commit, "refs/heads/topic", expected=pull.head_sha)
    assert (
        pull.head_sha == commit == checkout.remote("ls-remote", "origin", "refs/pull/1/head")[:40]
    )

    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(UserError):
        checkout.push(commit, "refs/heads/other", expected=None)


def test_the_bots_issue_is_known_by_mark_and_author(github, client, repo):
    body = with_mark("Stuck", "stuck")
    github.open_issue("Pasted", body, author="stranger").add_label("bot")
    ours = client.issues.create("Stuck", body, ["bot"])
    propose(client)

    assert client.issues.marked("stuck", label="bot") == [ours]
    client.issues.close(ours)
    assert client.issues.marked("stuck", label="bot") == []


def test_write_access(github, client):
    github.permissions |= {"keeper": "maintain", "helper": "triage"}
    allowed = [client.can_write(name) for name in ("maintainer", "keeper", "helper", "stranger")]
    assert allowed == [True, True, False, False]

import json
from dataclasses import replace

import pytest

from bot.bump import handover
from bot.git.checkout import Checkout
from tests.support.ci import pytest_log
from tests.support.forked import fork_bot
from tests.support.github import Protection
from tests.support.repos import Repo
from tests.support.sweep import sweep

BRANCH = "bot/bump-onnx"
NO_TOKEN = {"GITHUB_TOKEN": ""}


@pytest.fixture
def repo(world, github):
    return github.publish(world.project())


def bump(repo, *options, test=False, **settings):
    options = (*options, *([] if test else ["--no-test"]))
    return fork_bot("bump-onnx", "--json", *options, cwd=repo, **settings).json


def push_a_fix(github, folder):
    Repo(folder.parent).git("clone", "-q", "-b", BRANCH, github.bare.path, folder)
    person = Repo(folder)
    sha = person.commit("Adapt to the new ONNX", {"fix.py": "pass\n"})
    github.push(person, BRANCH)
    return sha


def test_one_pull_request_and_one_comment_stay_current(world, github, repo):
    assert bump(repo, test=True)["pull_request"] == 1
    (pull,) = github.pulls
    (comment,) = pull.comments
    assert pull.title == "Automatic update of onnx to 1.2.0"
    assert "1 new failure, 1 already broken at merge base" in comment.body.splitlines()[0]
    assert world.culprit[:7] in comment.body
    assert github.statuses[github.head(BRANCH)][-1].state == "failure"

    github.requests.clear()
    bump(repo, test=True)
    assert github.writes == []

    world.upstream.release("1.3.0", world.index)
    bump(repo)
    assert github.pulls == [pull]
    assert pull.title == "Automatic update of onnx to 1.3.0"
    assert "Set the version to 1.3.0" in pull.body
    assert pull.comments == [comment]
    assert "No job has finished on" in comment.body
    assert "1 new failure" not in comment.body


def test_unpushed_work_is_never_published(github, repo):
    repo.commit("Not ready", {"secret-plan": "x"})
    bump(repo)
    assert github.head(f"{BRANCH}^") == github.head("main") != repo.git("rev-parse", "HEAD")


def test_it_refreshes_on_conflict_or_on_request_only(github, repo):
    bump(repo)
    first = github.head(BRANCH)
    repo.commit("Unrelated", {"other": "x"})
    github.push(repo)
    bump(repo)
    assert github.head(BRANCH) == first
    bump(repo, "--refresh")
    assert github.head(f"{BRANCH}^") == github.head("main")
    repo.commit("Reword", {"requirements.txt": "onnx==1.1.0  # reworded\n"})
    github.push(repo)
    bump(repo)
    assert github.head(f"{BRANCH}^") == github.head("main")


def test_peoples_commits_are_never_overwritten(world, github, repo, tmp_path):
    bump(repo)
    theirs = push_a_fix(github, tmp_path / "person")
    world.upstream.release("1.3.0", world.index)
    assert bump(repo, "--refresh")["status"] == "held"
    assert github.head(BRANCH) == theirs


def test_nor_when_pushed_during_the_run(world, github, repo, tmp_path):
    bump(repo)
    world.upstream.release("1.3.0", world.index)
    pushed = []
    github.inject(
        None, "GET .*/pulls", call=lambda: pushed.append(push_a_fix(github, tmp_path / "person"))
    )
    assert bump(repo)["status"] == "held"
    assert [github.head(BRANCH)] == pushed
    assert github.pulls[0].title.endswith("1.2.0")


def test_a_closed_bump_is_not_proposed_again_and_the_next_mentions_it(world, github, repo):
    bump(repo)
    github.pulls[0].set_state("closed", "maintainer")
    assert "closed in #1" in bump(repo)["reason"]
    world.upstream.release("1.3.0", world.index)
    assert bump(repo)["pull_request"] == 2
    assert "#1, was closed" in github.pulls[1].body


def test_a_target_is_never_at_or_behind_a_refused_one(world, github):
    repo = github.publish(world.submodule_project(settings="max_commits = 1"))
    bump(repo, "--to", world.culprit)
    github.pulls[0].set_state("closed", "maintainer")
    assert bump(repo)["to"] == world.new
    github.pulls[1].set_state("closed", "maintainer")
    assert "closed in #2" in bump(repo)["reason"]
    assert bump(repo, "--skip", world.culprit, env=NO_TOKEN)["to"] == world.new
    assert bump(repo, "--skip", world.new, env=NO_TOKEN)["status"] == "held"


def test_a_bump_that_another_system_landed_counts_as_merged(world, github, repo):
    bump(repo)
    landed = repo.commit("Imported", {"requirements.txt": "onnx==1.2.0  # keep\n"})
    github.push(repo)
    github.pulls[0].set_state("closed", "maintainer", landed)
    world.upstream.release("1.3.0", world.index)
    assert bump(repo)["from"] == "1.2.0"
    assert "earlier update" not in github.pulls[1].body


def test_an_overtaken_pull_request_is_closed(github, repo):
    bump(repo)
    repo.commit("By hand", {"requirements.txt": "onnx==1.2.0\n"})
    github.push(repo)
    assert bump(repo)["status"] == "up-to-date"
    assert github.pulls[0].state == "closed"


def test_a_paused_pull_request_is_left_alone(world, github, repo):
    bump(repo)
    github.pulls[0].add_label("bot:paused")
    world.upstream.release("1.3.0", world.index)
    github.requests.clear()
    assert bump(repo)["status"] == "held"
    assert github.writes == []


def test_a_refused_token_writes_nothing(github, repo):
    answer = bump(repo, env={"GITHUB_TOKEN": "ghp_wrong"}, status=2)
    assert "token" in answer["error"]
    assert "ghp_wrong" not in answer["error"]
    assert github.head(BRANCH) is None
    assert repo.git("branch", "--list", BRANCH) == ""


def test_publish_takes_over_on_another_machine(github, repo, tmp_path):
    folder = tmp_path / "handover"
    prepared = bump(repo, "--prepare", folder, test=True, env=NO_TOKEN)
    assert github.requests == []
    repo.git("clone", "-q", "--depth=1", github.git_url, tmp_path / "other")
    other = Repo(tmp_path / "other")
    published = fork_bot("bump-onnx", "--json", "--publish", folder, cwd=other).json
    assert github.head(BRANCH) == prepared["commit"] == published["commit"]
    assert "1 new failure" in github.pulls[0].comments[0].body


@pytest.mark.parametrize(
    "damage", [{"version": 2}, {"commit": "--force"}, {"base": "0" * 40}, {"files": [3]}]
)
def test_a_damaged_handover_is_refused(github, repo, tmp_path, damage):
    bump(repo, "--prepare", tmp_path / "handover")
    path = tmp_path / "handover/bump.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    fork_bot("bump-onnx", "--publish", path.parent, cwd=repo, status=2)
    assert github.writes == []


def test_a_handover_may_hold_a_line_of_commits_but_no_merge(github, repo, tmp_path):
    folder = tmp_path / "handover"
    bump(repo, "--prepare", folder)
    checkout = Checkout(repo.path)
    prepared = handover.load(checkout, folder)
    repaired = checkout.commit(prepared.commit, {"fix.py": b"pass\n"}, "Repair\n")
    merge = repo.git("commit-tree", f"{repaired}^{{tree}}", "-p", repaired, "-p", "main", "-m", "M")
    for commit, status in ((merge, 2), (repaired, 0)):
        handover.save(replace(prepared, commit=commit), checkout, folder)
        fork_bot("bump-onnx", "--publish", folder, cwd=repo, status=status)
    assert github.head(BRANCH) == repaired


def test_any_fault_heals_on_the_next_run(world, github, tmp_path):
    settings = 'labels = ["dependencies"]\nreviewers = ["maintainer"]'
    repo = github.publish(world.project(settings=settings))
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2027-01-01T00:00:00Z")
    bump(repo, "--prepare", tmp_path / "handover", test=True, env=dates)
    assert sweep(github, repo, "bump-onnx", "--publish", tmp_path / "handover")
    (pull,) = github.pulls
    assert (pull.labels, pull.reviewers, len(pull.comments)) == (
        ["dependencies"],
        ["maintainer"],
        1,
    )


def test_a_local_pass_does_not_replace_a_red_verdict_from_ci(world, github):
    repo = github.publish(world.project({"tests/test_it.py": "def test_fine(): pass\n"}))
    bump(repo, test=True)
    (pull,) = github.pulls
    assert github.statuses[pull.head_sha][-1].state == "success"
    github.add_run(github.head(), {"cuda": "success"}, logs={"cuda": "fine"})
    github.add_run(pull, {"cuda": "failure"}, logs={"cuda": pytest_log({"test_a": "KeyError: 1"})})
    assert bump(repo, test=True)["triage"]["verdict"] == "pass"
    assert github.statuses[pull.head_sha][-1].state == "failure"
    assert "1 new failure" in pull.comments[0].body


def test_peoples_edits_to_the_title_and_description_survive(world, github, repo):
    bump(repo)
    (pull,) = github.pulls
    pull.title, pull.body = f"[WIP] {pull.title}", f"Ticket 77.\n\n{pull.body}\n\nAsk the vendor."
    bump(repo)
    github.requests.clear()
    bump(repo)
    assert github.writes == []

    world.upstream.release("1.3.0", world.index)
    bump(repo)
    assert pull.title == "[WIP] Automatic update of onnx to 1.3.0"
    assert pull.body.startswith("Ticket 77.") and "Ask the vendor." in pull.body
    assert pull.body.count("Previous import") == 1


@pytest.mark.parametrize("ruleset", [True, False])
def test_where_signatures_are_required_github_makes_the_commit(world, github, repo, ruleset):
    github.protect("main", Protection(signed_commits=True, ruleset=ruleset))
    bump(repo)
    first = github.head(BRANCH)
    assert first in github.signed and not any("unsigned" in ref for ref in github.bare.refs())
    assert bump(repo)["status"] == "updated" and github.head(BRANCH) == first

    world.upstream.release("1.3.0", world.index)
    assert bump(repo)["status"] == "updated"
    assert github.head(BRANCH) in github.signed - {first}


def test_a_persons_token_cannot_sign_and_says_so(github, repo):
    github.login = "maintainer"
    github.protect("main", Protection(signed_commits=True))
    assert "signs commits only for an App" in fork_bot("bump-onnx", "--no-test", cwd=repo).stderr
    assert bump(repo)["status"] == "updated"


def test_a_plain_merge_of_main_is_no_ones_work(world, github, repo):
    bump(repo)
    repo.commit("Meanwhile", {"other.txt": "x"})
    github.push(repo)
    merge = github.bare.merge(github.head(BRANCH), github.head(), "Merge branch 'main'")
    github.bare.git("update-ref", f"refs/heads/{BRANCH}", merge)
    world.upstream.release("1.3.0", world.index)
    assert bump(repo)["status"] == "updated"

    edited = ("-p", github.head(BRANCH), "-p", github.head(), "-m", "Merge", "main^{tree}")
    github.bare.git("update-ref", f"refs/heads/{BRANCH}", github.bare.git("commit-tree", *edited))
    assert bump(repo)["status"] == "held"

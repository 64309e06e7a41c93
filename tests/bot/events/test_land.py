import pytest

from bot.git.checkout import Checkout
from tests.support.github.state import Protection, Status
from tests.support.sweep import sweep

AUTO = "auto_merge = true\n"


def refusal(hosted, pull, *options):
    outcome = hosted.bot("land", pull.number, *options, status=2)
    assert not pull.merged
    return outcome.stderr


def test_it_merges_the_judged_commit_and_has_main_tested(hosted, github):
    pull = hosted.change()
    assert hosted.bot("land", "--pr", 1, "--dry-run", "--json").json["status"] == "would-merge"
    assert not github.writes

    answer = hosted.bot("land", 1, "--commit", pull.head_sha[:8].upper(), "--json").json
    assert (answer["status"], answer["commit"]) == ("merged", github.head())
    assert github.requested("PUT")[0].body == {"sha": pull.head_sha, "merge_method": "squash"}
    assert f"merged in {github.head()}" in pull.comments[-1].body
    assert github.dispatches == [("bot-test.yml", "main", {})]

    github.requests.clear()
    assert "#1 is merged in" in hosted.bot("land", 1).stdout
    assert not github.writes


def test_an_apps_merge_starts_the_tests_by_itself(hosted, github):
    github.login, github.merge_methods = "widgets[bot]", {"merge", "rebase"}
    pull = hosted.change()
    hosted.bot("land", 1)
    assert github.bare.git("rev-parse", "main^2") == pull.head_sha
    assert not github.dispatches


def test_only_the_verdict_pass_merges(hosted, github):
    assert "has no pull request 1" in hosted.bot("land", 1, status=2).stderr
    pull = hosted.change(None)
    # A green status is no evidence: anyone who can write can set one.
    github.statuses[pull.head_sha] = [Status("onnx-sync-bot/triage", "success")]
    assert "verdict is incomplete" in refusal(hosted, pull)
    hosted.tested(pull, "failure")
    assert "verdict is fail: 1 new failure" in refusal(hosted, pull)
    hosted.tested(pull)
    hosted.push_to(pull)
    assert "verdict is incomplete" in refusal(hosted, pull)


def test_the_helper_job_is_never_a_test(hosted, github):
    fields = {"name": "Bot test", "path": ".github/workflows/bot-test.yml"}
    github.runs.clear()
    pull = hosted.change(None)
    for on in (github.head(), pull):
        github.add_run(on, {"bot: prepare": "success", "matrix.name": "skipped"}, **fields)
    assert "verdict is incomplete" in refusal(hosted, pull)
    assert hosted.bot("promote", "--json").json["status"] == "waiting"
    for on in (github.head(), pull):
        github.add_run(on, {"lint": "success"}, name="Lint")
    assert "verdict is incomplete" in refusal(hosted, pull)
    # Broken on both sides, it is still no old failure.
    for on in (github.head(), pull):
        github.add_run(on, {"bot: prepare": "failure", "matrix.name": "skipped"}, **fields)
    assert "verdict is incomplete" in refusal(hosted, pull)


def test_the_bots_chores_on_main_are_not_the_bases_results(hosted, github):
    path = ".github/workflows/bot-bump.yml"
    github.add_run(github.head(), {"plan": "failure"}, path=path, event="workflow_dispatch")
    assert hosted.bot("promote", "--json").json["status"] == "promoted"
    hosted.change()
    assert hosted.bot("triage", "--pr", 1, "--json").json["base"]["jobs"] == ["unit"]


def test_a_commit_pushed_at_the_last_moment_is_not_merged(hosted, github):
    pull = hosted.change()
    assert "not 0123456" in refusal(hosted, pull, "--commit", "0123456")
    github.inject(None, "PUT .*/merge", call=lambda: hosted.push_to(pull))
    assert "Head branch was modified" in refusal(hosted, pull)


def test_what_holds_a_green_pull_request(hosted, github):
    pull = hosted.change(draft=True, files={"README.md": "mine\n"})
    assert "draft" in refusal(hosted, pull)
    pull.draft, pull.labels = False, ["Bot:Paused"]
    assert "paused" in refusal(hosted, pull)
    pull.labels = []
    github.statuses[pull.head_sha].append(Status("other/ci", "failure"))
    assert "verdict is incomplete" in refusal(hosted, pull)
    hosted.configure('[triage]\noptional_jobs = ["other/*"]\n')
    github.protect("main", Protection(checks=["onnx-sync-bot/triage"], approvals=1))
    assert "Branch protection" in refusal(hosted, pull)
    hosted.tested(hosted.advance({"README.md": "theirs\n"}))
    assert "conflicts with main" in refusal(hosted, pull)
    assert not github.requested("PUT")


def test_squashing_an_update_keeps_the_messages_of_peoples_commits(hosted, github):
    pull = hosted.bump()
    hosted.push_to(pull)
    github.sync()
    hosted.tested(pull)
    hosted.bot("land", str(pull.number))
    message = github.requested("PUT")[0].body["commit_message"]
    assert message.startswith("* More\n\n* Automatic update")
    assert f"Bot-To: {hosted.world.new}" in message


def test_an_update_merges_by_itself_only_when_asked_to(hosted, github):
    pull = hosted.bump()
    hosted.finished()
    assert "No open update" in hosted.bot("land").stdout
    assert not pull.merged

    hosted.configure(AUTO)
    (landing,) = hosted.bot("land", "--json").json["pull_requests"]
    assert landing["status"] == "merged"
    assert f"Bot-To: {hosted.world.new}" in github.requested("PUT")[0].body["commit_message"]


def test_without_the_projects_own_tests_an_update_waits_for_a_person(hosted, github):
    hosted.configure(AUTO)
    github.runs.clear()
    pull = hosted.bump(None)
    for on in (github.head(), pull):
        github.add_run(on, {"lint": "success"}, name="Lint")
    assert "own tests ran" in hosted.finished().stdout
    for on in (github.head(), pull):
        hosted.tested(on, bundled=True)
    hosted.finished()
    assert not pull.merged
    assert "Only the bundled op matrix ran" in pull.comments[0].body
    assert "Not merged automatically" in pull.comments[1].body

    assert hosted.say(pull, "/bot merge")[0] == "+1"
    assert pull.merged


def test_peoples_commits_and_a_forks_branch_never_merge_by_themselves(hosted, github):
    hosted.configure(AUTO)
    theirs = hosted.change(branch="bot/bump-onnx", fork="stranger")
    hosted.finished()
    assert github.statuses[theirs.head_sha][-1].state == "success"
    hosted.repo.git("branch", "-D", "bot/bump-onnx")
    ours = hosted.bump(None)
    hosted.push_to(ours)
    hosted.tested(ours)
    assert "not the bot's" in hosted.finished().stdout
    assert not theirs.merged and not ours.merged


@pytest.mark.parametrize("how", [(), ("--amend",)])
def test_a_repair_never_merges_by_itself_whatever_its_commit_says(hosted, github, how):
    hosted.configure(AUTO)
    pull, repo = hosted.bump(None), hosted.repo
    repo.git("checkout", "-q", "--detach", pull.head_sha)
    repo.write({"tests/test_it.py": "def test_it(): assert 1 ==1\n"})
    repo.git("commit", "-qa", "-C", "HEAD", *how)
    parent, message = repo.git("rev-parse", "HEAD^"), repo.git("log", "-1", "--format=%B")
    repaired = Checkout(repo.path).commit_tree("HEAD^{tree}", parent, message, same_date=False)
    repo.git("checkout", "-q", "main")
    github.push(repo, f"{repaired}:{pull.head_ref}")
    hosted.tested(pull)
    assert "changes more than pins" in hosted.finished().stdout
    assert not pull.merged


def test_two_runs_at_once_merge_once(hosted, github):
    pull = hosted.change()
    github.inject(None, "PUT .*/merge", call=lambda: github.merge(pull))
    assert hosted.bot("land", 1, "--json").json["commit"] == github.head()
    assert sum("merged in" in comment.body for comment in pull.comments) == 1


def test_land_recovers_from_any_fault(hosted, github):
    pull = hosted.change()
    assert sweep(github, hosted.repo, "land", pull.number, sample=6) >= 6
    assert github.issues[1].merged and len(github.dispatches) == 1


@pytest.mark.parametrize("command", [("land",), ("event", "--name", "schedule")])
def test_an_automatic_merge_recovers_from_any_fault(hosted, github, command):
    hosted.configure(AUTO)
    hosted.bump()
    assert sweep(github, hosted.repo, *command, sample=5) >= 5
    assert github.issues[1].merged and len(github.dispatches) == 1


def test_a_failure_inherited_from_the_stack_is_not_merged(hosted):
    hosted.change("failure", "lower")
    upper = hosted.change("failure", "upper", on="lower", base="lower")
    assert "lower in its stack" in refusal(hosted, upper)

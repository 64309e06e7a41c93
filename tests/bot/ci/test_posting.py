"""The comment, the status and the job summary."""

import re

import pytest

from bot.config import CONFIG_PATH
from bot.github import GitHubError
from bot.triage.report import Suspect
from tests.support.ci import pytest_log, step_log
from tests.support.cli import run_bot
from tests.support.github.state import Job
from tests.support.results import PASS, junit
from tests.support.sweep import end_state, sweep

OLD = "ValueError: old"


def test_one_comment_is_kept_current(github, project, tmp_path):
    project.run(project.start, {"old": OLD})
    pull = project.propose()
    run = project.run(pull, {"old": OLD, "new": "KeyError: 'x'"})
    project.advance({CONFIG_PATH: '[triage.links]\nDocs = "https://example.com/{pr}/"\n'})
    env = {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    page = tmp_path / "out/report.html"

    data = run_bot(
        "triage", "--pr", 1, "--json", "--html", page, cwd=project.repo, env=env, status=1
    ).json
    [comment] = pull.comments
    base, head = project.start[:7], pull.head_sha[:7]
    assert comment.body.startswith(
        f"### ❌ Do not merge: 1 new failure, 1 already broken at merge base {base}.\n"
    )
    assert f"Compared {head} with base {base}. · [Docs](https://example.com/1/)" in comment.body
    assert (tmp_path / "summary.md").read_text().strip() == data["markdown"]
    assert "Recent history" in page.read_text()
    assert project.status(pull) == "failure"

    github.requests.clear()
    run_bot("triage", "--pr", 1, cwd=project.repo, status=1)
    assert not github.writes

    github.add_attempt(run, [Job("unit", "success")])
    project.triage(pull)
    assert pull.comments == [comment]
    assert "Revised 1 time." in comment.body
    assert project.status(pull) == "success"


def test_all_green_is_a_few_lines(project):
    pull = project.propose()
    for on in (project.start, pull):
        project.run(on, {})
    project.triage(pull)
    assert pull.comments[0].body.split("\n\n")[:-1] == [
        "### ✅ Safe to merge: 1 job passed.",
        f"Compared {pull.head_sha[:7]} with base {project.start[:7]}.",
    ]


def test_a_label_opts_out(github, project):
    pull = project.propose()
    pull.add_label("bot:no-triage")
    project.run(pull, {})
    assert project.triage(pull).verdict == "pass"
    assert not github.writes


def test_only_the_newest_head_writes_the_comment(github, project):
    pull = project.propose()
    project.run(pull, {})

    def push_again(*_):
        project.repo.commit("More")
        github.push(project.repo, "change")

    project.triage(pull, meanwhile=push_again)
    assert not pull.comments
    assert pull.head_sha not in github.statuses


def test_the_caller_can_add_suspects_before_publishing(project):
    project.run(project.start, {})
    pull = project.propose()
    project.run(pull, {"a": OLD})
    suspect = Suspect("c" * 40, "Remove onnx.mapping")
    project.triage(pull, meanwhile=lambda report: report.failures[0].suspects.append(suspect))
    assert "Suspected: `ccccccc` Remove onnx.mapping" in pull.comments[0].body


def test_a_missing_pull_request_is_one_message(project):
    error = run_bot("triage", "--pr", 7, cwd=project.repo, status=2).stderr
    assert "acme/widgets has no pull request 7" in error


def without_job_ids(github):
    """Each re-run gets a new id, which is in the comment's links and so in its digest."""
    return re.sub(r"/job/\d+|v1 \S+ -->", "", str(end_state(github)))


def test_any_fault_leaves_a_state_that_the_next_run_completes(github, project):
    green = {"junit-unit": {"junit.xml": junit({"a": PASS})}}
    github.add_run(project.start, {"unit": "success", "gpu": "success"}, artifacts=green)
    pull = project.propose()
    lost = Job("gpu", "failure", step_log("pytest", "No space left on device"))
    github.add_run(pull, [Job("unit", "failure", pytest_log({"b": OLD})), lost], artifacts=green)
    assert sweep(github, project.repo, "triage", "--pr", "1", statuses=(1,), state=without_job_ids)
    assert (len(github.pulls[0].comments), github.runs[-1].attempt) == (1, 2)


def test_a_token_without_statuses_still_comments_but_leaves_no_wrong_green(github, project):
    pull = project.propose()
    project.run(project.start, {})
    project.run(pull, {})
    github.inject("denied", "/status", times=2)
    project.triage(pull)
    assert len(pull.comments) == 1
    project.triage(pull)
    assert project.status(pull) == "success"

    project.run(pull, {"a": OLD})
    github.inject("denied", "POST .*/statuses/")
    with pytest.raises(GitHubError):
        project.triage(pull)


def test_a_base_branch_that_github_cannot_find_still_gives_a_verdict(github, project):
    project.run(project.start, {"old": OLD})
    pull = project.propose()
    project.run(pull, {"old": OLD, "new": "KeyError: 'x'"})
    github.inject("404", "GET .*/(compare/.*|commits)$", times=99)
    report = project.triage(pull)
    assert [failure.category for failure in report.failures] == ["new", "broken-at-base"]
    assert "no merge base" in report.notes[0]

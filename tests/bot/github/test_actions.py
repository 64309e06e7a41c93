import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.github import GitHubError, Unavailable
from tests.support.github import Job

SHA = "a" * 40


def only_run(client):
    (run,) = client.actions.runs(head_sha=SHA)
    return run


def test_jobs_that_a_partial_rerun_left_alone_are_marked(github, client):
    lost = Job("gpu", "failure", steps={"Test": "failure"}, annotations=["Runner lost"])
    seeded = github.add_run(SHA, [Job("cpu"), lost])
    github.inject("502-after", "POST")

    client.actions.rerun(only_run(client))
    with pytest.raises(GitHubError, match="already running"):
        client.actions.rerun(only_run(client))
    github.add_attempt(seeded, {"gpu": "success"})

    jobs = client.actions.jobs(only_run(client))
    assert [(job.name, job.attempt, job.conclusion, job.copied) for job in jobs] == [
        ("cpu", 1, "success", False),
        ("gpu", 1, "failure", False),
        ("cpu", 2, "success", True),
        ("gpu", 2, "success", False),
    ]
    assert (jobs[1].steps[0].name, client.actions.annotations(jobs[1])) == ("Test", ["Runner lost"])
    client.actions.rerun_job(only_run(client), jobs[2])
    assert (only_run(client).attempt, only_run(client).status) == (3, "in_progress")


def test_many_logs_download_in_parallel_without_the_token(github, client, tmp_path):
    github.add_run(SHA, [Job(f"test {n}", log=f"log {n}".encode()) for n in range(120)])
    github.inject("502-before", "_downloads", at=3)
    github.inject("drop-before", "_downloads", at=9)
    jobs = client.actions.jobs(only_run(client))[-24:]

    def fetch(job):
        assert client.actions.run(job.run_id).id == job.run_id
        return client.actions.download_log(job, tmp_path / job.name).read_text()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fetch, jobs)) == [f"log {n}" for n in range(96, 120)]


def test_what_is_gone_or_too_large_leaves_no_file(github, client, tmp_path):
    jobs = [Job("old", log_expired=True), Job("waiting", "queued"), Job("big", log=b"x" * 101)]
    github.add_run(SHA, jobs)
    reasons = ("has expired", "does not exist", "at most 100 bytes")
    for job, reason in zip(client.actions.jobs(only_run(client)), reasons, strict=True):
        with pytest.raises(Unavailable, match=reason):
            client.actions.download_log(job, tmp_path / "log", limit=100)
    assert list(tmp_path.iterdir()) == []


def test_an_artifact(github, client, tmp_path):
    github.add_run(SHA, {"test": "success"}, artifacts={"results": {"junit.xml": "<testsuite/>"}})
    (artifact,) = client.actions.artifacts(only_run(client))
    with zipfile.ZipFile(client.actions.download_artifact(artifact, tmp_path / "a")) as archive:
        assert archive.read("junit.xml") == b"<testsuite/>"


def test_approving_and_dispatching_happen_once(github, client, repo):
    repo.commit("Add CI", {".github/workflows/test.yml": "on: workflow_dispatch"})
    github.push(repo)
    github.add_run(github.open_pull(repo, "topic"), {}, outcome="action_required")
    github.inject("502-after", "POST", times=2)

    client.actions.approve(next(client.actions.runs(event="pull_request")))
    client.actions.dispatch("test.yml", "main", {"pr": "1"})

    assert github.runs[0].overall == "queued"
    assert github.dispatches == [("test.yml", "main", {"pr": "1"})]

import json

import pytest

from bot.config import parse_config
from bot.events.payload import Event
from bot.events.plan import plan_for
from bot.git.checkout import Checkout
from pipelines.errors import UserError
from tests.support.forked import fork_bot
from tests.support.repos import Repo

JOBS = """
[job.unit]
run = "pytest"
shards = 2
[job.smoke]
run = "pytest -m gpu"
runner = "cuda"
[job.full]
run = "bot matrix --full"
label = "ciflow/full"
[job.cuda]
run = "bot matrix --device cuda"
runner = "cuda"
label = "ciflow/cuda"
"""
GPU = JOBS + '[actions]\ncuda_runner = ["self-hosted", "gpu"]\n'
UNIT = ["unit (1/2)", "unit (2/2)"]


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "project", {"requirements.txt": "onnx==1.18.0\n"})


def plan(repo, config, name="push", payload=None):
    return plan_for(Event(name, payload or {}), Checkout(repo.path), parse_config(config.encode()))


def for_pull(repo, config, *labels, added=None, source="acme/widgets", sender="User"):
    pull = {
        "labels": [{"name": label} for label in labels],
        "base": {"repo": {"full_name": "acme/widgets"}},
        "head": {"repo": source and {"full_name": source}},
    }
    payload = {"action": "synchronize", "pull_request": pull, "sender": {"type": sender}}
    payload |= {"action": "labeled", "label": {"name": added}} if added else {}
    return [job["name"] for job in plan(repo, config, "pull_request", payload).jobs]


def test_labels_opt_in_and_start_only_their_own_jobs(repo):
    assert for_pull(repo, GPU, "bug") == [*UNIT, "smoke"]
    assert for_pull(repo, GPU, "CIflow/Full") == [*UNIT, "smoke", "full"]
    assert for_pull(repo, GPU, "ciflow/full", "ciflow/cuda", added="ciflow/cuda") == ["cuda"]
    assert for_pull(repo, GPU, "ciflow/full", "bug", added="bug") == []
    assert [job["name"] for job in plan(repo, GPU).jobs] == [*UNIT, "smoke", "full", "cuda"]


@pytest.mark.parametrize("source", ["stranger/widgets", None])
def test_a_fork_reaches_our_runners_only_as_a_person_labels_that_commit(repo, source):
    assert for_pull(repo, GPU, "ciflow/cuda", source=source) == UNIT
    assert for_pull(repo, GPU, added="ciflow/cuda", source=source) == ["cuda", "smoke"]
    assert for_pull(repo, GPU, added="ciflow/cuda", source=source, sender="Bot") == []
    assert for_pull(repo, GPU, "ciflow/cuda", added="ciflow/full", source=source) == ["full"]
    own_linux = GPU + 'linux_runner = ["ubuntu-big"]\n'
    assert for_pull(repo, own_linux, source=source) == []
    assert for_pull(repo, own_linux, added="ciflow/linux", source=source) == UNIT


def test_with_no_cuda_runner_nothing_queues_and_no_required_job_is_dropped(repo):
    made = plan(repo, JOBS)
    assert {job["name"]: job["runner"] for job in made.jobs} == {
        name: ["ubuntu-latest"] for name in (*UNIT, "smoke", "full")
    }
    assert [note.split(",")[0] for note in made.notes] == [
        "cuda: CUDA was not run",
        "smoke: CUDA was not run",
    ]
    assert "cuda" in for_pull(repo, JOBS, "ciflow/cuda")


def test_the_cache_key_follows_the_pins_alone(repo):
    first = plan(repo, "").cache
    repo.commit("Other", {"requirements.txt": "numpy\nonnx==1.18.0\n"})
    assert plan(repo, "").cache == first
    repo.commit("Bump", {"requirements.txt": "onnx==1.19.0\n"})
    assert plan(repo, "").cache != first


def test_dependencies_and_limits(repo):
    config = '[dependency.onnx]\n[dependency.ort]\nregenerate = ["make"]\n'
    assert plan(repo, config).dependencies == [
        {"name": "onnx", "requirements": False, "options": ""},
        {"name": "ort", "requirements": True, "options": ""},
    ]
    assert len(plan(repo, config, payload={"inputs": {"dependency": "ort"}}).dependencies) == 1
    with pytest.raises(UserError, match=r"no \[dependency.x\]"):
        plan(repo, config, payload={"inputs": {"dependency": "x"}})
    with pytest.raises(UserError, match="256 shards"):
        plan(repo, '[job.unit]\nrun = "true"\nshards = 257\n')


def test_with_no_config_the_outputs_ask_for_the_bundled_matrix(repo, tmp_path):
    output = tmp_path / "output"
    fork_bot("event", "--name", "push", "--plan", cwd=repo, env={"GITHUB_OUTPUT": str(output)})
    outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
    (job,) = json.loads(outputs["jobs"])
    assert (job["job"], job["exporter"], outputs["exporter"]) == ("matrix", True, "true")
    assert outputs["cache"].isalnum()


def test_an_update_runs_the_jobs_of_the_labels_that_the_bot_gives_it(repo):
    config = JOBS + '[dependency.onnx]\nlabels = ["ciflow/full"]\n'

    def jobs(source="acme/widgets", **payload):
        head = {"ref": "bot/bump-onnx", "repo": {"full_name": source}}
        pull = {"base": {"repo": {"full_name": "acme/widgets"}}, "head": head}
        payload |= {"pull_request": pull, "sender": {"type": "Bot"}}
        return [job["name"] for job in plan(repo, config, "pull_request", payload).jobs]

    assert "full" in jobs(action="opened")
    assert "full" not in jobs("stranger/widgets", action="opened")
    assert jobs(action="labeled", label={"name": "ciflow/full"}) == []  # an App's label, afterwards


def test_a_dispatch_becomes_options_and_nothing_else(repo):
    inputs = {"to": "1.2 --local", "blocked_by": "a b", "refresh": "true"}
    (entry,) = plan(repo, "", "workflow_dispatch", {"inputs": inputs}).dependencies
    assert entry["options"] == "--to=1.2 --to=--local --blocked-by=a --blocked-by=b --refresh"


def test_the_cache_key_follows_the_c_library(repo, monkeypatch):
    key = plan(repo, "").cache
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.17"))
    assert plan(repo, "").cache != key

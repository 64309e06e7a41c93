import json
import re
import subprocess
from pathlib import Path

import pytest

from bot.ci.workflows import CHORES, TEST
from bot.config import parse_config
from bot.events import survey
from bot.git.checkout import Checkout
from tests.support.act import tool
from tests.support.forked import fork_bot
from tests.support.repos import Repo

ROOT = Path(__file__).parents[3]
INSTALL = ".github/actions/bot-install/action.yml"
REQUIREMENTS = ".github/actions/bot-requirements/action.yml"
PINNED = {"requirements.txt": "onnx==1.18.0\n", "tests/test_it.py": ""}


def init(repo, *options):
    return fork_bot("init", "--json", *options, cwd=repo).json


def read(repo, path):
    return (repo.path / path).read_text()


@pytest.fixture
def repo(tmp_path):
    return Repo.create(tmp_path / "project", PINNED)


def test_this_repository_uses_what_init_writes(tmp_path):
    own = ".github/workflows/ci.yml"
    repo = Repo.create(tmp_path / "copy", {own: (ROOT / own).read_text()})
    written = init(repo, "--install", ".", "--python", "3.11")["written"]
    assert {Path(path).name for path in written} >= {TEST, *CHORES}
    for path in set(written) - {".github/bot.toml", REQUIREMENTS}:
        assert (ROOT / path).read_text() == read(repo, path), f"Delete {path}, and run bot init."
    assert set(parse_config((ROOT / ".github/bot.toml").read_bytes()).dependency) == {
        "onnx",
        "onnx-release",
    }


def test_the_config_is_valid_with_every_example_turned_on(repo):
    assert init(repo)["pins"] == ["requirements.txt:1: 1.18.0"]
    text = read(repo, ".github/bot.toml")
    assert list(parse_config(text.encode()).job) == ["tests"]
    assert not parse_config(text.encode()).dependency["onnx"].auto_merge
    config = parse_config(re.sub(r"(?m)^# (?=\[|\w+ = )", "", text).encode())
    assert config.job["matrix-cuda"].label == "ciflow/cuda" and config.actions.cuda_runner


def test_it_overwrites_nothing(repo, tmp_path):
    repo.write({".github/bot.toml": "# mine\n", ".github/workflows/bot-test.yml": "# mine\n"})
    (repo.path / ".github/workflows/bot-bump.yml").symlink_to(tmp_path / "elsewhere")
    first = init(repo)
    assert len(first["kept"]) == 3 and read(repo, ".github/bot.toml") == "# mine\n"
    assert not (tmp_path / "elsewhere").exists()

    repo.write({INSTALL: "\ufeff" + read(repo, INSTALL).replace("\n", "\r\n")})
    second = init(repo)
    assert (second["written"], second["unchanged"]) == ([], first["written"])
    repo.write({".github/workflows/new.yml": "name: Later\non: pull_request\n"})
    assert any(step.startswith('Add "Later" to') for step in init(repo)["to_do"])


def test_awkward_names_pass_the_linters(tmp_path):
    job = "\r\njobs: {a: {runs-on: ubuntu-latest, steps: [run: 'true']}}\r\n"
    theirs = {
        ".github/workflows/a.yaml": "\ufeffname: 'C++ \"tésts\"' # yes\r\non:\r\n  push:" + job,
        ".github/workflows/b.yml": "on: [pull_request]" + job,
        ".github/workflows/c.yml": "name: Stale\non: issues # not push" + job,
    }
    repo = Repo.create(tmp_path / "project", theirs)
    repo.git("branch", "-m", "dev/1.x")
    answer = init(repo, "--setup", "make a\nmake 'b: c'")
    assert (
        "onnx" in answer["to_do"][0]
        and not parse_config(read(repo, ".github/bot.toml").encode()).job
    )
    assert not any(step.startswith("Add") for step in answer["to_do"])
    release = read(repo, ".github/workflows/bot-release.yml")
    watched = json.loads(re.search("workflows: (.*)", release)[1])
    assert watched == ["Bot test", 'C\\+\\+ "tésts"', ".github/workflows/b.yml"]
    assert 'branches: ["dev/1.x"]' in release
    repo.write(dict.fromkeys(theirs))
    for command in ([tool("actionlint")], [tool("zizmor"), "--offline", "--persona=auditor", "."]):
        done = subprocess.run(command, cwd=repo.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_no_secret_reaches_a_job_that_runs_other_peoples_code():
    for path in (ROOT / ".github/workflows").glob("bot-*.yml"):
        for job in re.split(r"(?m)^  [\w-]+:\n(?=    name:)", path.read_text())[1:]:
            runs_code = re.search(r"bot-requirements|cache/|bot test|--prepare|--budget", job)
            assert not (runs_code and re.search(r"secrets\.|token|: write", job.split("\n\n")[0]))
            assert "ref:" not in job
            assert job.count("actions/checkout") == job.count("persist-credentials: false")


def test_it_checks_the_settings_that_the_token_can_see(repo, github):
    github.publish(repo)
    repo.write({".github/bot.toml": '[actions]\ncuda_runner = ["gpu"]\n'})
    assert init(repo)["checked"] == []
    github.login = "maintainer"
    answer = init(repo)
    assert answer["checked"] == ["GitHub Actions may open pull requests."]
    assert "external contributors" in answer["to_do"][-1]

    github.fork_approval = "all_external_contributors"
    github.variables, github.secrets = {"BOT_APP_CLIENT_ID": "a"}, {"BOT_APP_PRIVATE_KEY"}
    assert init(repo)["to_do"] == []
    assert not github.writes


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (
            {"url": "https://me:pw@example.com/a/bot.git", "vcs_info": {"commit_id": "abc"}},
            "git+https://example.com/a/bot@abc",
        ),
        ({"url": "https://example.com/b.whl", "archive_info": {}}, "https://example.com/b.whl"),
        ({"url": "{here}/b.whl", "archive_info": {}}, ""),
        ({"url": "{here}/project", "dir_info": {}}, "."),
        ({"url": "{here}/clone", "dir_info": {}}, "git+https://example.com/a/bot@{head}"),
        ({"url": "{here}/gone", "dir_info": {}}, ""),
        (None, ""),
    ],
)
def test_workflows_install_the_bot_from_where_it_came(tmp_path, monkeypatch, record, source):
    clone = Repo.create(tmp_path / "clone", {})
    clone.git("remote", "add", "origin", "git@example.com:a/bot.git")
    info = tmp_path / "onnx_sync_bot-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: onnx-sync-bot\nVersion: 1\n")
    if record:
        text = json.dumps(record).replace("{here}", tmp_path.as_uri())
        (info / "direct_url.json").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    expected = source.format(head=clone.git("rev-parse", "HEAD"))
    assert survey.own_source(tmp_path / "project") == expected


def test_the_guess_at_the_projects_requirements(repo):
    project = "[project]\nname = 'a'\noptional-dependencies = {docs = [], tests = []}\n"
    repo.commit("More", {"pyproject.toml": project, "docs/requirements.txt": ""})
    guess = survey.setup_command(Checkout(repo.path).tree())
    assert guess == "python -m pip install pytest -r requirements.txt '.[tests]'"


@pytest.mark.parametrize(
    "options", [("--install", "git+https://token@example.com/a"), ("--python", "3.9")]
)
def test_bad_options_write_nothing(repo, options):
    assert options[0] in fork_bot("init", *options, cwd=repo, status=2).stderr
    assert not (repo.path / ".github").exists()

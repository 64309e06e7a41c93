"""Runs a repository's workflows with act, on this machine, against the GitHub stand-in.

Every published action is replaced by a few lines of shell, so nothing is downloaded.
"""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cli import BOT
from tests.support.repos import Repo

_ROOT = Path(__file__).parents[2]
_TOOLS = _ROOT / ".tools/bin"
#: Where the reusable workflows of this working tree are said to be.
HOME = "acme/onnx-sync-bot"

#: By action: its inputs, its outputs and its script, which has the inputs in capitals.
_ACTIONS = {
    "actions/checkout": (
        "persist-credentials fetch-depth submodules lfs",
        "",
        """
        test "$PERSIST_CREDENTIALS" = false
        find . -mindepth 1 -delete
        git init -q
        git remote add origin "$RIG_ORIGIN"
        if [ "$FETCH_DEPTH" = 0 ]
        then git fetch -q --tags "file://$RIG_BARE" "+refs/heads/*:refs/remotes/origin/*"
        else git fetch -q --no-tags --depth 1 "file://$RIG_BARE" "$RIG_SHA"
        fi
        GIT_LFS_SKIP_SMUDGE=1 git checkout -q "$RIG_SHA"
        if [ "$LFS" = true ] && [ -f .gitattributes ]; then
          git lfs install --local
          git -c lfs.url="file://$RIG_BARE" lfs pull
        fi
        if [ "$SUBMODULES" = recursive ]; then git submodule -q update --init --recursive; fi
        """,
    ),
    "actions/setup-python": ("python-version", "", "true"),
    "actions/upload-artifact": (
        "name PATH overwrite retention-days if-no-files-found",
        "artifact-id",
        """
        if [ -d "$FOLDER" ]; then
          cp -r "$FOLDER" "$RIG_ARTIFACTS/$NAME"
          echo artifact-id=1 >> "$GITHUB_OUTPUT"
        fi
        """,
    ),
    "actions/download-artifact": ("name PATH", "", 'cp -r "$RIG_ARTIFACTS/$NAME" "$FOLDER"'),
    "actions/cache/restore": (
        "key PATH restore-keys",
        "cache-hit",
        """
        if [ -f "$RIG/cache/$KEY" ]; then
          tar xf "$RIG/cache/$KEY"
          echo cache-hit=true >> "$GITHUB_OUTPUT"
        else
          for start in $RESTORE_KEYS; do
            older=$(ls -t "$RIG/cache/$start"* 2> /dev/null | head -1) || continue
            tar xf "$older"
            break
          done
        fi
        """,
    ),
    "actions/cache/save": (
        "key PATH",
        "",
        'for f in $FOLDER; do if [ -e "$f" ]; then tar rf "$RIG/cache/$KEY" "$f"; fi; done',
    ),
    "actions/create-github-app-token": (
        "client-id private-key",
        "token",
        'echo "token=$PRIVATE_KEY" >> "$GITHUB_OUTPUT"',
    ),
    "pypa/gh-action-pypi-publish": ("skip-existing", "", 'cp dist/* "$RIG/pypi"'),
}


#: Makes the bot's environment at once, around the copy under test. Installing takes a minute.
_QUICK_INSTALL = f"""
python() {{
  if [ "$2 $3" != "-m venv" ]; then command python "$@"; return; fi
  mkdir -p "$4/bin"
  ln -s /bin/true "$4/bin/pip"
  ln -s /bin/true "$4/bin/python"
  ln -s {BOT} "$4/bin/bot"
}}
"""


def tool(name):
    found = shutil.which(name, path=f"{_TOOLS}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"{name} is not installed; `make tools` installs it")


@dataclass
class Ran:
    #: Conclusions and logs by job name. A job that did not run is in neither.
    jobs: dict
    logs: dict
    artifacts: dict


class Act:
    def __init__(self, github, folder):
        self.github, self.folder, self._act = github, Path(folder), tool("act")
        self.variables, self.secrets = {}, {}
        self.really_install = False
        shutil.copytree(_ROOT / ".github", self.folder / "actions" / HOME / ".github")
        (self.folder / "quick-install.sh").write_text(_QUICK_INSTALL)
        for name in ("home", "cache", "pypi"):
            (self.folder / name).mkdir(parents=True)
        for name, parts in _ACTIONS.items():
            path = self.folder / "actions" / name / "action.yml"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(_composite(name, *parts)))

    def run(self, workflow, event, payload=None, *, sha=None):
        """Run the workflow as it is at `sha`, by default the tip of main."""
        github, sha = self.github, sha or self.github.head()
        work, artifacts = self.folder / "work", self.folder / "artifacts"
        for folder in (work, artifacts):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        names = github.bare.git("ls-tree", "--name-only", sha, ".github/workflows/").split()
        Repo(work).write({name: github.bare.git("show", f"{sha}:{name}") for name in names})
        workflow = f".github/workflows/{workflow}"
        (work / "event.json").write_text(json.dumps(payload or {}))
        env = {
            "GITHUB_API_URL": github.url,
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": github.repository,
            "RIG": self.folder,
            "RIG_ARTIFACTS": artifacts,
            "RIG_BARE": github.bare.path,
            "RIG_ORIGIN": github.git_url,
            "RIG_SHA": sha,
            "BASH_ENV": "" if self.really_install else self.folder / "quick-install.sh",
        }
        settings = {
            "--env": env,
            "--var": self.variables,
            "--secret": {"GITHUB_TOKEN": github.token, **self.secrets},
            "--platform": {"ubuntu-latest": "-self-hosted", "gpu": "-self-hosted"},
            "--local-repository": self._stand_ins(sha),
        }
        command = [self._act, event, "-W", workflow, "-e", "event.json", "--json"]
        command += ["--action-offline-mode", "--no-skip-checkout", "--no-cache-server"]
        command += ["--container-daemon-socket", "-", "--concurrent-jobs", "1"]
        command += ["--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1"]
        for option, values in settings.items():
            command += [f"{option}={name}={value}" for name, value in values.items()]
        done = subprocess.run(
            command, cwd=work, env=self._environment(), capture_output=True, text=True, timeout=600
        )
        (self.folder / f"{event}.log").write_text(done.stdout + done.stderr)
        ran = _read(done.stdout + done.stderr, artifacts)
        assert "failure" in ran.jobs.values() or not done.returncode, done.stdout + done.stderr
        return ran

    def _stand_ins(self, sha):
        uses = self.github.bare.git("grep", "-h", "uses:", sha, "--", ".github")
        uses += "".join(path.read_text() for path in _ROOT.glob(".github/workflows/bot*"))
        found = re.findall(r"uses: (([\w-]+/[\w-]+)[\w/.-]*)@(\w+)", uses)
        unknown = {name for name, repo, _ in found if repo != HOME} - _ACTIONS.keys()
        assert not unknown, "act would download an action"
        return {f"{repo}@{ref}": self.folder / "actions" / repo for _, repo, ref in found}

    def _environment(self):
        kept = ("PATH", "GIT_CONFIG", "GIT_ALLOW", "UV_", "PIP_CONFIG_FILE", "PIP_INDEX_URL")
        env = {name: value for name, value in os.environ.items() if name.startswith(kept)}
        return env | {"HOME": str(self.folder / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}


def _composite(name, inputs, outputs, script):
    def variable(name):
        return "FOLDER" if name == "PATH" else name.upper().replace("-", "_")

    env = {variable(name): f"${{{{ inputs.{name.lower()} }}}}" for name in inputs.split()}
    return {
        "name": name,
        "inputs": {name.lower(): {"default": ""} for name in inputs.split()},
        "outputs": {n: {"value": f"${{{{ steps.it.outputs.{n} }}}}"} for n in outputs.split()},
        "runs": {
            "using": "composite",
            "steps": [{"id": "it", "shell": "bash", "env": env, "run": script}],
        },
    }


def _job_name(shown):
    """act's "CALLER/WORKFLOW/JOB" or "WORKFLOW/JOB", as GitHub would name the job."""
    called = shown.startswith("bot/")
    name = shown.split("/", 2 if called else 1)[-1].strip()
    return f"bot / {name}" if called else name


def _read(output, artifacts):
    jobs, logs, failed, rows = {}, defaultdict(str), set(), set()
    for entry in (json.loads(line) for line in output.splitlines() if line.startswith("{")):
        if entry["msg"].startswith("unable to get git") or "not located inside" in entry["msg"]:
            continue
        # act numbers the jobs of a matrix.
        name = _job_name(entry.get("job", ""))
        name = re.sub(r"-\d+$", "", name) if entry.get("matrix") else name
        rows.update([name] if entry.get("matrix") else [])
        logs[name] += entry["msg"].rstrip("\n") + "\n"
        if entry.get("stepResult") == "failure":
            failed.add(name)
        # act's own verdict on a job of a matrix is "failure" once an earlier one has failed.
        if entry.get("jobResult") == "failure" and name not in rows:
            failed.add(name)
        if entry.get("jobResult") in ("success", "failure"):
            jobs[name] = "failure" if name in failed else "success"
    files = {
        folder.name: {
            str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }
        for folder in artifacts.iterdir()
    }
    return Ran(jobs, dict(logs), files)

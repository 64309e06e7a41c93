"""The stand-in as tests and benchmarks use it."""

import io
import re
import threading
import zipfile
from dataclasses import replace
from http.server import ThreadingHTTPServer
from pathlib import Path

from tests.support.github import actions, pulls
from tests.support.github.bare import Bare
from tests.support.github.faults import KINDS, Fault
from tests.support.github.state import ACTIONS_BOT, Artifact, Comment, Issue, Job, Pull, Run


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class StandIn:
    def __init__(self, folder, repository="acme/widgets", *, latency=0.0):
        self.repository, self.owner = repository, repository.partition("/")[0]
        self.bare = Bare.create(Path(folder) / f"{repository}.git")
        self.lock = threading.RLock()

        # Settings, which a test may change at any time.
        self.token = "ghs_standInToken0123456789"
        self.login = ACTIONS_BOT  # whose `token` is; a name without "[bot]" makes it personal
        self.permissions = {"maintainer": "admin"}
        self.default_branch = "main"
        self.private = False  # True: fetching needs the token too
        self.merge_methods = {"merge", "squash", "rebase"}
        self.actions_may_open_pulls = True
        self.allowed_actions = "all"
        self.fork_approval = "first_time_contributors"
        self.variables, self.secrets = {}, set()
        self.unknown_mergeable_reads = 1  # how often `mergeable` is null after each push
        self.late_head_reads = 0  # how often a pull request still gives its old head after a push
        self.latency = latency
        self.longest_hang = 30

        # What it holds; see state.py.
        self.issues = {}  # by number, pull requests included
        self.runs, self.releases, self.dispatches = [], [], []
        self.statuses = {}  # by commit, oldest first
        self.checks = {}  # of other services, by commit
        self.disabled_workflows = set()  # file names
        self.protection = {}
        self.signed = set()  # the commits that GitHub would show as verified

        self.requests, self.faults, self.violations = [], [], []
        self.downloads = {}

    def start(self):
        from tests.support.github.server import Handler  # loads the API description

        self._server = _Server(("127.0.0.1", 0), Handler)
        self._server.hub, self.port = self, self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = f"{self.url}/repos/{self.repository}"
        self.web_url = f"{self.url}/{self.repository}"
        self.git_url = f"{self.web_url}.git"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        """Fails if any request or response broke GitHub's API description."""
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, "\n".join(self.violations)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    @property
    def env(self):
        return {
            "GITHUB_TOKEN": self.token,
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": self.repository,
        }

    def token_for(self, login):
        return f"{self.token}.{login}"

    def login_of(self, token):
        ours, _, login = token.partition(".")
        return (login or self.login) if ours == self.token else None

    # Git

    def publish(self, repo, *, http=True):
        """Take a Repo's branches and tags, and become its origin, over HTTP or as a path."""
        self.push(repo, "refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*")
        repo.git("config", "remote.origin.url", self.git_url if http else self.bare.path)
        repo.git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
        self.fetch(repo)
        return repo

    def push(self, repo, *refs):
        """A forced push of branches or refspecs, past protection, faults and the request log."""
        specs = [
            f"+{ref}" if ":" in ref else f"+{ref}:refs/heads/{ref}" for ref in refs or ["main"]
        ]
        with self.lock:
            self.bare.git("fetch", "-q", "--no-tags", "--no-auto-gc", repo.path, *specs)
            self.sync()

    def fetch(self, repo):
        """Bring a Repo's origin/* and tags up to date, past faults and the request log."""
        spec = "+refs/heads/*:refs/remotes/origin/*"
        repo.git("fetch", "-q", "--tags", "--no-auto-gc", self.bare.path, spec)

    def head(self, ref="main"):
        return self.bare.commit_of(ref)

    def protect(self, branch, protection):
        self.protection[branch] = protection
        self.bare.refuse_pushes(f"refs/heads/{name}" for name in self.protection)

    def sync(self):
        """Update pull requests from git. Only a push by path, with no request since, needs it."""
        with self.lock:
            pulls.sync(self)

    # Issues and pull requests

    @property
    def pulls(self):
        return [issue for issue in self.issues.values() if isinstance(issue, Pull)]

    def open_issue(self, title, body="", *, author="maintainer"):
        number = len(self.issues) + 1
        self.issues[number] = Issue(number, title, body, author)
        return self.issues[number]

    def open_pull(self, repo, branch, *, title="A change", body="", fork=None, **fields):
        """Push `branch` and propose it; `fork` is the owner of the fork that it comes from."""
        self.push(repo, f"{branch}:refs/forks/{fork}/{branch}" if fork else branch)
        fields = {"author": fork or "maintainer", "base": self.default_branch, **fields}
        with self.lock:
            return pulls.create(self, title=title, body=body, head=branch, fork=fork, **fields)

    def merge(self, pull, method="squash"):
        """Press the merge button. Returns the base branch's new commit."""
        with self.lock:
            self.sync()
            message = "\n\n".join(pulls.default_message(self, pull, method))
            return pulls.merge(self, pull, method, message)

    def comment(self, number, body, *, author="maintainer"):
        self.issues[number].comments.append(comment := Comment(body, author))
        return comment

    # Actions

    def add_run(self, on, jobs, *, logs=None, artifacts=None, name="Test", **fields):
        """A run on a commit of the default branch, or on a Pull's head.

        `jobs` is {name: outcome} or a list of Job. `logs` is {job name: text or exact bytes}; text
        gets GitHub's BOM and timestamps. `artifacts` is {name: {path: content} or exact bytes}.
        `fields` are those of Run, such as outcome="action_required".
        """
        origin = {"sha": on, "event": "push", "branch": self.default_branch}
        if isinstance(on, Pull):
            self.sync()
            origin = {
                "sha": on.head_sha,
                "event": "pull_request",
                "branch": on.head,
                "fork": on.fork,
            }
        path = f".github/workflows/{name.lower()}.yml"
        run = Run(name=name, **{"path": path, **origin, **fields})
        run.jobs, run.artifacts = _jobs(jobs, logs), _artifacts(artifacts)
        self.runs.append(run)
        return run

    def add_attempt(self, run, jobs, *, logs=None, artifacts=None):
        """Re-run these jobs to the given outcomes, or finish them if they are waiting."""
        waiting = {job.name: job for job in run.latest_jobs if job.outcome == "queued"}
        jobs = _jobs(jobs, logs)
        if all(job.name in waiting for job in jobs):
            for job in jobs:
                old = waiting[job.name]
                run.jobs[run.jobs.index(old)] = replace(job, id=old.id, attempt=old.attempt)
        else:
            actions.new_attempt(run, jobs)
        run.artifacts += _artifacts(artifacts)

    # Watching and breaking

    def requested(self, pattern=""):
        """Logged requests whose "METHOD /path" matches."""
        return [request for request in self.requests if re.search(pattern, str(request))]

    @property
    def writes(self):
        return [str(request) for request in self.requests if request.is_write]

    def inject(self, kind, pattern="", *, at=1, times=1, call=None, wait=0):
        """Fail `times` requests that match, from the `at`-th on; a push is "POST .*receive-pack".

        `kind` is one of faults.KINDS. `call` runs as the fault strikes, and with kind None the
        request is then served as usual, which stages a race. `wait` is a rate limit's seconds.
        """
        assert kind is None or kind in KINDS, KINDS
        self.faults.append(fault := Fault(kind, pattern, at, times, call, wait))
        return fault


def _jobs(jobs, logs):
    jobs = [Job(*item) for item in jobs.items()] if isinstance(jobs, dict) else list(jobs)
    for job in jobs:
        job.log = (logs or {}).get(job.name, job.log)
    return jobs


def _artifacts(artifacts):
    return [
        Artifact(name, files if isinstance(files, bytes) else _zipped(files))
        for name, files in (artifacts or {}).items()
    ]


def _zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for path, content in files.items():
            writer.writestr(path, content)
    return archive.getvalue()

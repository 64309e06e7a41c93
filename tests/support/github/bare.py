"""The stand-in's git repository."""

import os
import subprocess

from tests.support.repos import Repo

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "GitHub"), ("EMAIL", "noreply@github.com"))
}
_CONFIG = """\
[transfer]
hideRefs = refs/forks
[receive]
hideRefs = refs/pull
autogc = false
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
"""
_PROTECTION_HOOK = """\
#!/bin/sh
if grep -qxF "$1" protected; then
    echo "error: GH006: Protected branch update failed for $1." >&2
    exit 1
fi
"""


class Bare(Repo):
    @classmethod
    def create(cls, path):
        path.mkdir(parents=True)
        bare = cls(path)
        bare.git("init", "-q", "--bare", "--template=", "-b", "main")
        with (path / "config").open("a") as config:
            config.write(_CONFIG)
        return bare

    def attempt(self, *args, env=None):
        done = subprocess.run(
            ["git", *args],
            cwd=self.path,
            env=os.environ | _IDENTITY | (env or {}),
            capture_output=True,
        )
        return None if done.returncode else done.stdout.decode().rstrip("\n")

    def refs(self):
        rows = self.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        return dict(row.split() for row in rows)

    def commit_of(self, ref):
        return self.attempt("rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}")

    def is_ancestor(self, ancestor, descendant):
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def merge(self, base, head, message, *, squash=False):
        """A commit on no branch, or None on a conflict."""
        tree = self.attempt("merge-tree", "--write-tree", base, head)
        parents = ("-p", base) if squash else ("-p", base, "-p", head)
        return tree and self.attempt("commit-tree", *parents, "-m", message, tree)

    def refuse_pushes(self, refs):
        self.write({"protected": "\n".join(refs) + "\n", "hooks/update": _PROTECTION_HOOK})
        (self.path / "hooks/update").chmod(0o755)

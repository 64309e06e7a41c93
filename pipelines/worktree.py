"""A scratch copy of one commit."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.git import Git


@contextmanager
def worktree(repository: Path, commit: str) -> Iterator[Path]:
    """A clean checkout of `commit`, deleted afterwards.

    It is a repository of its own that borrows objects and tags. Unlike `git worktree`, that leaves
    nothing in the user's repository after a kill, and hides their git config and its credentials.
    """
    with tempfile.TemporaryDirectory(prefix="bot-", ignore_cleanup_errors=True) as scratch:
        path = Path(scratch).resolve() / repository.name
        path.mkdir()
        _check_out(Git(repository), commit, path)
        yield path


def check_out_submodules(repository: Path, tree: Path, skip: Collection[str] = ()) -> None:
    """Fill in the submodules whose pinned commits the user's checkout has."""
    if not (tree / ".gitmodules").exists():
        return
    for row in Git(tree).run("ls-tree", "-r", "-d", "-z", "HEAD").split("\0"):
        facts, _, path = row.partition("\t")
        source, commit = Git(repository / path), facts.rpartition(" ")[2]
        wanted = facts.startswith("160000") and path not in skip
        if wanted and (source.path / ".git").exists() and source.commit_of(commit):
            _check_out(source, commit, tree / path)
            check_out_submodules(source.path, tree / path)


def _check_out(source: Git, commit: str, path: Path) -> None:
    common = Path(source.run("rev-parse", "--path-format=absolute", "--git-common-dir"))
    git = Git(path)
    git.run("init", "-q", "--template=", "-b", "main")
    (path / ".git/objects/info/alternates").write_text(f"{common / 'objects'}\n")
    if (common / "shallow").exists():
        (path / ".git/shallow").write_bytes((common / "shallow").read_bytes())
    tags = source.raw("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (path / ".git/packed-refs").write_bytes(tags)
    if source.attempt("config", "--get-regexp", r"^remote\..*\.promisor$"):
        _fetch_missing_files(source, commit)
    git.run("-c", f"lfs.storage={common / 'lfs'}", "checkout", "-q", "--detach", commit)


def _fetch_missing_files(partial_clone: Git, commit: str) -> None:
    # A diff that needs every file's content makes git fetch them in one batch.
    empty_tree = partial_clone.run("hash-object", "-t", "tree", "--stdin")
    partial_clone.run("diff", "--shortstat", empty_tree, commit)

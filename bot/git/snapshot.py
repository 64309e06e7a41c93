"""The working tree as a commit, made without touching the user's files, index or branch."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

from bot.git.checkout import Checkout
from pipelines.errors import UserError

_MAX_UNTRACKED_MIB = 256


def snapshot(checkout: Checkout) -> str:
    """HEAD, or a commit on it with every edit and every new file that git does not ignore.

    A submodule stays at the commit in the index. Its folder is often behind after a switch to the
    bump's branch, and taking that would test the old pin as if it were the new.
    """
    git, head = checkout.git, checkout.tree().commit
    _refuse_edited_submodules(checkout)
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(git.repo.git_dir, "index")
        env = {"GIT_INDEX_FILE": f"{scratch}/index"}
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])
        edited = git.raw("diff-files", "--name-only", "-z", "--ignore-submodules=all", env=env)
        options = ("--add", "--remove", "--replace", "-z", "--stdin")
        git.run("update-index", *options, stdin=edited + _untracked(checkout), env=env)
        tree = git.run("write-tree", env=env)
    if tree == git.read_commit(head).tree.hexsha:
        return head
    return checkout.commit_tree(tree, head, "Uncommitted changes\n", same_date=True)


def _refuse_edited_submodules(checkout: Checkout) -> None:
    """Their edits cannot be part of the commit, so a pass would not be about the user's files."""
    if not (checkout.root / ".gitmodules").is_file():
        return
    options = ("--porcelain=v2", "-z", "--untracked-files=no", "--ignore-submodules=untracked")
    for row in checkout.git.run("--no-optional-locks", "status", *options).split("\0"):
        if edited := re.match(r"1 .. S.M. (?:\S+ ){5}(.*)", row):
            raise UserError(
                f"The submodule {edited[1]} has edits that cannot be tested. Commit them there and "
                "`git add` it, or stash them."
            )


def _untracked(checkout: Checkout) -> bytes:
    listing = checkout.git.raw("ls-files", "-z", "--others", "--exclude-standard")
    # A name that ends in a slash is a repository of its own.
    names = [name for name in listing.split(b"\0") if name and not name.endswith(b"/")]
    sizes = {name: (checkout.root / os.fsdecode(name)).lstat().st_size for name in names}
    if sum(sizes.values()) > _MAX_UNTRACKED_MIB << 20:
        largest = os.fsdecode(max(names, key=sizes.__getitem__))
        raise UserError(
            f"The untracked files are larger than {_MAX_UNTRACKED_MIB} MiB; the largest is "
            f"{largest}. Add those that the jobs do not need to .gitignore."
        )
    return b"".join(name + b"\0" for name in names)

"""Single commits, refs and settings of the user's repository, read through GitPython."""

from __future__ import annotations

import configparser
import io
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.errors import UserError
from pipelines.git import Git
from pipelines.secrets import withheld_variables

if TYPE_CHECKING:
    import git


class Repository(Git):
    """Runs git too. GitPython keeps one process for all look-ups, at a tenth of the cost."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._asking = threading.Lock()

    @cached_property
    def repo(self) -> git.Repo:
        import git

        repo = git.Repo(self.path, expand_vars=False)
        # Its process lives on while jobs run, and they could read its variables.
        repo.git.update_environment(
            GIT_TERMINAL_PROMPT="0", **dict.fromkeys(withheld_variables(), "")
        )
        return repo

    def commit_of(self, ref: str) -> str | None:
        with self._asking:
            try:
                sha = self.repo.git.get_object_header(f"{ref}^{{commit}}")[0]
            except ValueError:
                self.repo.git.clear_cache()  # some names end the process, such as @{upstream}
                return None
        return sha.decode() if isinstance(sha, bytes) else sha

    def read_commit(self, sha: str) -> git.Commit:
        """The commit as it is stored, with the parents that a shallow clone hides."""
        return self.repo.commit(sha)

    def setting(self, section: str, key: str) -> str | None:
        return self.repo.config_reader().get(section, key, fallback=None)

    def is_in_use(self, branch: str) -> bool:
        """Whether some worktree has the branch checked out, or is rebasing or bisecting it."""
        ref, common = f"refs/heads/{branch}", Path(self.repo.common_dir)
        records = (
            folder / name
            for folder in (common, *common.glob("worktrees/*"))
            for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
        )
        left_for = {path.read_text().strip() for path in records if path.is_file()}
        checked_out = self.run("worktree", "list", "--porcelain").splitlines()
        return bool(left_for & {ref, branch}) or f"branch {ref}" in checked_out


def read_submodules(manifest: bytes) -> dict[str, dict[str, str]]:
    """The settings of each submodule in a .gitmodules file, by its name."""
    from git import GitConfigParser

    stream = io.BytesIO(manifest)
    stream.name = ".gitmodules"
    parser = GitConfigParser(stream, merge_includes=False)
    try:
        return {
            section.partition(" ")[2].strip('"'): {
                key.lower(): value or "" for key, value in parser.items(section)
            }
            for section in parser.sections()
        }
    except (configparser.Error, UnicodeDecodeError) as error:
        raise UserError(f".gitmodules cannot be read: {' '.join(str(error).split())}") from error

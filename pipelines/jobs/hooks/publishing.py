"""Stops a command that publishes, once the job has carried on after a failure.

As a program, it is given such a command and fails if that must not run.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from .shared import CARRIED_ON, FOLDER, OUTERMOST, append

_SENDS = r"(^| )(push|--push|publish|upload|(gh-)?deploy)( |$)"
_TO_REMOTE = r" [\w.@-]+:\S*( -\S+( [^-]\S*)?)*$"
_WITH_VERB = (
    *("twine", "uv", "poetry", "hatch", "flit", "pdm", "maturin", "anaconda", "conan", "devpi"),
    *("npm", "pnpm", "yarn", "cargo", "mvn", "gradle", "dotnet", "nuget", "gem", "mkdocs", "mike"),
    *("git", "docker", "podman", "oras", "hf", "huggingface-cli", "dvc", "netlify", "firebase"),
)
#: Each known program, and the arguments with which it publishes.
PROGRAMS = {
    **dict.fromkeys(_WITH_VERB, _SENDS),
    **dict.fromkeys(("scp", "rsync", "rclone", "gsutil", "azcopy"), _TO_REMOTE),
    **dict.fromkeys(("aws", "gcloud"), rf"{_SENDS}| (cp|mv|r?sync) \S+.*{_TO_REMOTE}| put-"),
    **dict.fromkeys(("kubectl", "helm", "terraform"), r"\b(apply|install|upgrade|rollout|push)\b"),
    **dict.fromkeys(("ssh", "sftp", "ghp-import", "semantic-release"), ""),
    "az": r"\b(upload|deploy)",
    "gh": r"\b(create|upload|edit|merge|delete)\b|workflow run",
    "curl": r"^(?!.*\b(localhost|127\.0\.0\.1)\b).*"
    r"( -[a-zA-Z]*[TFd]\b| --(upload-file|form|data|json)| (-X|--request) ?(POST|PUT|PATCH))",
}
_INTERPRETER = re.compile(r"python[\d.]*|(ba|z)?sh|env|exec|time|sudo|source|\.")
_TASK_RUNNER = re.compile(r"g?make|ninja|just|tox|nox|invoke|setup\.py")
_NAMED_FOR_IT = re.compile(r"(?!.*(test|check))((deploy|publish|upload)([-_.].*)?|release\.\w+)")


def publishes(command: Sequence[str]) -> bool:
    for index, word in enumerate(command):
        name, arguments = Path(word).name, command[index + 1 :]
        if word == "-c":
            return False
        if _INTERPRETER.fullmatch(name or word) or word.startswith("-") or "=" in word:
            continue
        if name in PROGRAMS:
            return bool(re.search(PROGRAMS[name], " ".join(["", *arguments])))
        names = arguments if _TASK_RUNNER.fullmatch(name) else [name]
        return any(map(_NAMED_FOR_IT.fullmatch, names))
    return False


def stop_if_publishing(command: Sequence[str]) -> None:
    """What a test itself runs is left alone."""
    is_the_jobs = os.environ.get(OUTERMOST) == str(FOLDER)
    if is_the_jobs and (FOLDER / CARRIED_ON).exists() and publishes(command):
        append("held", " ".join([Path(command[0]).name, *command[1:3]]))
        (FOLDER / "may-fail").unlink(missing_ok=True)
        print("bot: nothing is published after a failure, so the job stops", file=sys.stderr)
        sys.stderr.flush()
        os._exit(1)  # also while Python is still starting


if __name__ == "__main__":
    stop_if_publishing(sys.argv[1:])

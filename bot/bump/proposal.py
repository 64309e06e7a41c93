"""What prepare hands to publish, perhaps on another machine."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bot.git.branches import BRANCH_PREFIX
from bot.git.checkout import Checkout
from pipelines.errors import UserError

FORMAT_VERSION = 1
_MAX_BYTES = 256 << 20
COMMIT = re.compile(r"[0-9a-f]{40,64}")
PIN_NAME = re.compile(r"\w[\w.+!-]{0,99}")


@dataclass
class Proposal:
    dependency: str
    base: str
    old: str
    new: str
    #: None when the pin is up to date.
    commit: str | None = None
    files: list[str] = field(default_factory=list)
    title: str = ""
    body: str = ""
    #: Someone asked for this, so an earlier refusal or retreat does not hold it back.
    requested: bool = False
    #: Push even if the branch already holds the same change.
    refresh: bool = False
    #: The upstream commits that a retreat stops short of.
    blocked_by: list[str] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)
    triage: dict[str, Any] = field(default_factory=dict)

    @property
    def branch(self) -> str:
        return BRANCH_PREFIX + self.dependency


def save(proposal: Proposal, checkout: Checkout, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if proposal.commit:
        wanted = f"{proposal.commit}\n^{proposal.base}\n".encode()
        pack = checkout.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=wanted)
        (folder / "commit.pack").write_bytes(pack)
    write_versioned(folder / "bump.json", asdict(proposal))


def load(checkout: Checkout, folder: Path) -> Proposal:
    """Prepare ran other people's code, so nothing in the folder is taken on trust."""
    path = folder / "bump.json"
    stored, blank = read_versioned(path), asdict(Proposal("", "", "", "", ""))
    values = {name: stored.get(name) for name in blank}
    wrong = [name for name, value in values.items() if type(value) is not type(blank[name])]
    if wrong not in ([], ["commit"]):
        raise UserError(f"{path} is damaged: {wrong[0]} is missing or wrong. Prepare it again.")
    proposal = Proposal(**values)  # type: ignore[arg-type]
    commits = [proposal.base, *filter(None, [proposal.commit]), *proposal.blocked_by]
    names = [proposal.dependency, proposal.old, proposal.new]
    if not all(COMMIT.fullmatch(str(c)) for c in commits) or not all(
        map(PIN_NAME.fullmatch, names)
    ):
        raise UserError(f"{path} is damaged: it names no valid commit or pin. Prepare it again.")
    if proposal.commit:
        checkout.fetch(proposal.base)
        checkout.git.run("unpack-objects", "-q", "--strict", stdin=_read(folder / "commit.pack"))
        if checkout.git.attempt("rev-parse", f"{proposal.commit}^@") != proposal.base:
            raise UserError(f"{folder} does not hold one commit on its base. Prepare it again.")
    return proposal


def write_versioned(path: Path, data: dict[str, Any]) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps({"version": FORMAT_VERSION, **data}))
    partial.replace(path)


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(stored, dict) or stored.get("version") != FORMAT_VERSION:
        raise UserError(
            f"{path} is not in format version {FORMAT_VERSION}. Write and publish it with the "
            "same release of onnx-sync-bot."
        )
    return stored


def _read(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is missing, or is not a plain file of at most 256 MiB.")
    return path.read_bytes()

"""The folder in which prepare hands a proposal and its commits to publish, on another machine."""

from __future__ import annotations

from pathlib import Path

from bot.bump.proposal import COMMIT, PIN_NAME, Proposal
from bot.git.checkout import Checkout
from bot.git.log import Commit
from pipelines.errors import UserError
from pipelines.stored import read_plain_file, read_record, write_record

_RECORD, _PACK = "bump.json", "commit.pack"
_MAX_MIB = 256
_MOST_COMMITS = 200


def save(proposal: Proposal, checkout: Checkout, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if proposal.commit:
        wanted = f"{proposal.commit}\n^{proposal.base}\n".encode()
        pack = checkout.git.raw("pack-objects", "-q", "--revs", "--stdout", stdin=wanted)
        (folder / _PACK).write_bytes(pack)
    write_record(folder / _RECORD, proposal)


def load(checkout: Checkout, folder: Path) -> Proposal:
    """Read a handover, taking nothing in it on trust, since prepare ran other people's code."""
    proposal = read_record(folder / _RECORD, Proposal, max_mib=_MAX_MIB)
    commits = [proposal.base, *filter(None, [proposal.commit])]
    names = [proposal.dependency, proposal.old, proposal.new, *proposal.blocked_by]
    valid = all(map(COMMIT.fullmatch, commits)) and all(map(PIN_NAME.fullmatch, names))
    if not valid or (proposal.commit and not proposal.title):
        raise UserError(f"{_RECORD} names no valid commit, pin or title. Prepare it again.")
    if proposal.commit:
        checkout.fetch(proposal.base)
        pack = read_plain_file(folder / _PACK, max_mib=_MAX_MIB)
        checkout.git.run("unpack-objects", "-q", "--strict", stdin=pack)
        if not _is_line(checkout, proposal.base, proposal.commit):
            raise UserError(f"{folder} holds no line of commits on its base. Prepare it again.")
    return proposal


def _is_line(checkout: Checkout, base: str, tip: str) -> bool:
    """Whether `tip` follows `base` in a straight line: the pin's commit, then any repairs."""
    commits = Commit.read(checkout.git, f"-{_MOST_COMMITS}", tip, f"^{base}")
    line = [*(commit.sha for commit in commits), base]
    parents = [commit.parents for commit in commits]
    return line[0] == tip != base and parents == [[sha] for sha in line[1:]]

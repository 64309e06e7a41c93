"""`bot bisect`, from finding the bump to putting the answer on its pull request."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from bot.bisect.bisection import Answer, Bisection
from bot.bump import blame
from bot.bump.comment import comment_on, report_from_ci
from bot.bump.existing import ExistingBump
from bot.bump.pinned import Pinned
from bot.bump.proposal import COMMIT, PIN_NAME, read_versioned, write_versioned
from bot.bump.state import BumpState
from bot.bump.testing import run_on_both, scratch_results
from bot.config import Config, Dependency
from bot.git.branches import BRANCH_PREFIX
from bot.git.checkout import Checkout
from bot.github import GitHub, Pull
from bot.triage.report import Report
from pipelines.errors import UserError


@dataclass
class Bisected:
    dependency: str
    old: str
    new: str
    answer: Answer
    report: Report | None = None


def find_bump(
    checkout: Checkout, dependency: Dependency, url: str | None, commit: str | None, to: str | None
) -> ExistingBump:
    """The bump at `commit`, else on the bot's branch, else the one that would be made now."""
    branch = BRANCH_PREFIX + dependency.name
    if commit:
        return ExistingBump.at(checkout, checkout.tree(commit).commit, dependency, url)
    here = Pinned.read(checkout, "HEAD", dependency, url)
    for ref in () if to else (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}"):
        if tip := checkout.git.commit_of(ref):
            found = ExistingBump.at(checkout, tip, dependency, url)
            # A branch left over from an update that has landed is of no interest.
            if tip == here.tree.commit or found.base.current.name == here.current.name:
                return found
    target = here.resolve(to) if to else here.newest()
    if target is None or here.is_at(target):
        raise UserError(f"{dependency.name} is at {here.current.short_name}: nothing to bisect.")
    moved, _ = here.commit_moved_to(target, f"Try {target.name}\n")
    return ExistingBump.between(here, Pinned.read(checkout, moved, dependency, url))


def bisect(bump: ExistingBump, config: Config, budget_minutes: float) -> Bisected:
    results, changes = scratch_results(), bump.changes
    report = run_on_both(
        config, bump.base.subject(), bump.head.subject(), results, recall_head=True
    )
    answer = Answer()
    if blame.new_failures(report):
        blame.add_suspects(report, bump.head.upstream, changes, bump.head.tree)
        answer = Bisection(bump.head, config, changes, report, results).run(budget_minutes)
    return Bisected(bump.head.dependency.name, changes.old.name, changes.new.name, answer, report)


def save(bisected: Bisected, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_versioned(path, asdict(replace(bisected, report=None)))


def load(path: Path) -> Bisected:
    """The bisect ran other people's code, so nothing in the file is taken on trust."""
    stored = read_versioned(path)
    try:
        names = [stored[key] for key in ("dependency", "old", "new")]
        given = stored["answer"]
        culprits = {
            sha: [key[:8] for key in keys if key.isalnum()]
            for sha, keys in given["culprits"].items()
        }
        valid = all(map(PIN_NAME.fullmatch, filter(None, [*names, given["last_good"]])))
        small = sum(map(len, culprits.values())) <= blame.MAX_STORED_KEYS
        if valid and small and all(map(COMMIT.fullmatch, culprits)):
            answer = Answer(culprits=culprits, last_good=str(given["last_good"] or ""))
            return Bisected(names[0], names[1], names[2], answer)
    except (LookupError, TypeError, AttributeError):
        pass
    raise UserError(f"{path} is not what `bot bisect --out` writes. Run the bisect again.")


def publish(github: GitHub, config: Config, bisected: Bisected) -> Pull | None:
    """None if no open pull request proposes the update that was bisected."""
    pulls = github.pulls.for_branch(BRANCH_PREFIX + bisected.dependency, "open")
    state, answer = BumpState.of(pulls[0]) if pulls else BumpState(), bisected.answer
    if (state.old, state.new) != (bisected.old, bisected.new):
        return None
    state = replace(state, bisected=True, culprits=answer.culprits, last_good=answer.last_good)
    pull = state.store(github, pulls[0])
    from_ci = report_from_ci(github, config, pull, pull.head_sha)
    if not from_ci and bisected.report and bisected.report.verdict == "fail":
        comment_on(github, config, pull, pull.head_sha, bisected.report)
    return pull

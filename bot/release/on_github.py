"""A release on GitHub. Each step looks before it acts, so any run can finish what another began."""

from __future__ import annotations

from pathlib import Path

from bot.ci.main_commits import MainCommits, advice, describe
from bot.config import Config
from bot.git.checkout import Checkout
from bot.git.origin import Origin
from bot.github import GitHub
from bot.release.build import build
from bot.release.entries import Level, level_of
from bot.release.outcome import Outcome, up_to_date
from bot.release.project import BRANCH, Merged, Project
from bot.release.promote import MOST_CANDIDATES
from bot.release.proposal import Proposal
from bot.release.versions import Request


def release_on_github(
    checkout: Checkout,
    config: Config,
    github: GitHub,
    request: Request,
    out: Path,
    *,
    dry_run: bool,
) -> Outcome:
    origin = Origin.read(
        checkout, BRANCH, config.promote.branch, main=github.default_branch, history=True
    )
    project = Project(checkout, config, origin.tip, origin.tags, github)
    proposal = Proposal(project, github, origin)
    merged = project.merged(proposal.managed.pulls)
    tag = project.tags.name(merged.version) if merged else ""
    tagged = bool(merged and project.tags.get(merged.version))
    if not merged or (tagged and github.releases.published(tag)):
        if project.is_released(request):
            return up_to_date(project)
        return proposal.update(request, dry_run=dry_run)

    if not tagged:
        if (request or proposal.standing_request()).version not in (None, merged.version):
            return proposal.update(request, dry_run=dry_run, why=f"This replaces {tag}. ")
        if _understates(project, merged):
            why = f"A breaking change landed before {tag} was merged, so it was not released. "
            return proposal.update(request, dry_run=dry_run, why=why)

    later = project.git.run("rev-list", "--first-parent", origin.tip, f"^{merged.commit}").split()
    trusted = origin.branch(config.promote.branch)
    commits = MainCommits(github, project.git, config, origin.tip, trusted)
    if obstacles := commits.obstacles(merged.commit):
        settled = not any(obstacle.pending for obstacle in obstacles)
        if settled and not all(map(commits.obstacles, later[:MOST_CANDIDATES])):
            why = f"The commit of {tag} is not green, so it was not released, but a later one is. "
            return proposal.update(request, dry_run=dry_run, why=why)
        message = f"{tag} is merged as {merged.commit[:10]}, but {describe(obstacles)}."
        notes = merged.section.notes
        return Outcome(
            "waiting", message + advice(obstacles), merged.version, tag, notes, merged.commit
        )

    notes = project.final_notes(merged)
    result = Outcome("would-release", f"{tag} is ready.", merged.version, tag, notes, merged.commit)
    if not dry_run:
        result.files = build(project, merged.commit, merged.version, out)
        if not tagged:
            origin.push(project.tag_object(merged.version, merged.commit), f"refs/tags/{tag}")
        prerelease, latest = merged.version.is_prerelease, project.tags.is_latest(merged.version)
        result.url = github.releases.publish(
            tag, notes, result.files, prerelease=prerelease, latest=latest
        ).html_url
        result.status, result.message = "released", f"Released {tag}."
    return result


def _understates(project: Project, merged: Merged) -> bool:
    """Whether a breaking change slipped in after the version was chosen."""
    if level_of(project.late_changes(merged)) < Level.MAJOR:
        return False
    needed = project.version_for(merged.commit, None)
    return needed.release > merged.version.release

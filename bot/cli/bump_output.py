"""The outcome of a bump, for a terminal and as JSON."""

from __future__ import annotations

from bot.sync.request import Outcome

#: More than a screen of commits would bury the verdict; `bot changes` prints them all.
_MOST_COMMITS = 30


def bump_json(outcome: Outcome) -> dict[str, object]:
    proposal, pull = outcome.proposal, outcome.pull
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "from": proposal.old,
        "from_reason": outcome.old_side or "the pin",
        "to": proposal.new,
        "files": proposal.files,
        "left_alone": [{"place": place, "reason": why} for place, why in outcome.left_alone],
        "notes": [{"place": place, "reason": why} for place, why in outcome.notes],
        "conflict": outcome.conflict,
        "branch": "" if outcome.status == "up-to-date" else proposal.branch,
        "commit": proposal.commit,
        "title": proposal.title,
        "body": proposal.body,
        "pull_request": pull and pull.number,
        "pull_request_url": pull and pull.url,
        "changes": proposal.changes,
        "triage": proposal.triage,
        "results": outcome.results and str(outcome.results),
    }


def bump_text(outcome: Outcome) -> str:
    proposal, pull = outcome.proposal, outcome.pull
    if outcome.status == "up-to-date":
        closed = f" Closed {pull.url}, which that overtook." if pull else ""
        why = f", {outcome.old_side}. If an older one is the last known to work, pass --from"
        why = why if outcome.old_side else ""
        return f"{proposal.dependency} is up to date at {proposal.old}{why}.{closed}"
    if outcome.status == "held":
        return f"Held: {proposal.dependency} {proposal.old} -> {proposal.new}\n{outcome.reason}"
    blocks = [proposal.title]
    if outcome.old_side:
        blocks.append(f"The old side is {proposal.old}, {outcome.old_side}.")
    if outcome.conflict and not outcome.report:
        blocks.append(f"This cannot be installed yet. {outcome.conflict}")
    if outcome.changes:
        from bot.render import changelog

        count = len(outcome.changes.commits)
        blocks.append(changelog.plain(outcome.changes, commits=count <= _MOST_COMMITS))
        if count > _MOST_COMMITS:
            command = f"bot changes {proposal.old} {proposal.new}{_naming(proposal.dependency)}"
            blocks.append(f"{count:,} commits. To list them: {command}")
    for heading, remarks in (("Also changed", outcome.notes), ("Left alone", outcome.left_alone)):
        if remarks:
            blocks.append("\n".join([heading, *(f"  {place}: {why}" for place, why in remarks)]))
    if outcome.report:
        from bot.render.terminal import render_terminal

        blocks.append(render_terminal(outcome.report))
    blocks.append("\n".join(_whereabouts(outcome)))
    return "\n\n".join(blocks)


def _naming(dependency: str) -> str:
    return "" if dependency == "onnx" else f" --dependency {dependency}"


def _whereabouts(outcome: Outcome) -> list[str]:
    proposal, files = outcome.proposal, ", ".join(outcome.proposal.files)
    if proposal.commit is None:
        return [f"Dry run: nothing was written. It would change {files}."]
    lines = [f"Branch {proposal.branch} changes {files}."]
    if proposal.blocked_by:
        blockers = ", ".join(sha[:10] for sha in proposal.blocked_by)
        lines.append(f"It stops at the last good state; the rest is blocked by {blockers}.")
    if outcome.pull:
        lines.append(f"Pull request: {outcome.pull.url}")
    if outcome.results:
        lines.append(f"Logs and reports: {outcome.results}")
    failures = outcome.report.failures if outcome.report else []
    if any(f.suspects and not f.suspects[0].confirmed for f in failures):
        lines.append(f"To confirm the suspects: bot bisect{_naming(proposal.dependency)}")
    if outcome.report is None:
        lines.append("No job was run.")
    return lines

"""The text that describes a bump: its commit message and its pull request's body."""

from __future__ import annotations

from collections.abc import Sequence

from bot.bump.plan import Plan
from bot.bump.state import RESERVED_ROOM
from bot.bump.trailers import trailers
from bot.render import changelog
from bot.text import BODY_LIMIT, code, details, escape, link, one_line

_LISTED = 20


def commit_message(plan: Plan) -> str:
    dependency, changes = plan.base.dependency, plan.changes
    ours = trailers(dependency.name, changes.old.name, changes.new.name)
    lines = [f"{one_line(key)}: {one_line(text)}" for key, text in dependency.trailers.items()]
    lines += [f"{key}: {text}" for key, text in ours.items()]
    return (
        "\n\n".join([changelog.title(changes), changelog.commit_body(changes), "\n".join(lines)])
        + "\n"
    )


def pull_request_body(plan: Plan, files: Sequence[str]) -> str:
    changes, left, blocked_by = plan.changes, plan.left_alone, plan.blocked_by
    sections = []
    if blocked_by:
        commits = (
            link(code(sha[:10]), plan.base.upstream.commit_url(sha)) for sha in blocked_by[:_LISTED]
        )
        sections.append(
            "**This update stops at the last good state.** The rest is blocked by upstream's "
            f"{', '.join(commits)}."
        )
    sections.append("**Files changed:** " + ", ".join(_capped([code(path, 200) for path in files])))
    if left:
        rows = _capped([f"{code(place, 200)}: {escape(why)}" for place, why in left])
        sections.append(details(f"Left alone ({len(left)})", "\n".join(f"- {row}" for row in rows)))
    ending = "\n\n".join(sections)
    return f"{changelog.markdown(changes, BODY_LIMIT - RESERVED_ROOM - len(ending))}\n\n{ending}"


def _capped(items: list[str]) -> list[str]:
    return items[:_LISTED] + ([f"and {len(items) - _LISTED:,} more"] if items[_LISTED:] else [])

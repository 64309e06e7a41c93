"""The half of a bump that needs no secret: a commit, and the text that describes it."""

from __future__ import annotations

from collections.abc import Sequence

from bot.bump.pinned import Pinned
from bot.bump.state import RESERVED_ROOM
from bot.bump.trailers import trailers
from bot.pins import other_mentions
from bot.render import changelog
from bot.text import BODY_LIMIT, code, details, escape, link, one_line
from bot.upstream.changes import Changes

_LISTED = 20


def commit_message(pinned: Pinned, changes: Changes) -> str:
    ours = trailers(pinned.dependency.name, changes.old.name, changes.new.name)
    lines = [
        f"{one_line(key)}: {one_line(text)}" for key, text in pinned.dependency.trailers.items()
    ]
    lines += [f"{key}: {text}" for key, text in ours.items()]
    return (
        "\n\n".join([changelog.title(changes), changelog.commit_body(changes), "\n".join(lines)])
        + "\n"
    )


def left_alone(pinned: Pinned) -> list[tuple[str, str]]:
    """Each place that still names an old state, and why."""
    pins = [(left.pin.place, left.reason) for left in pinned.selection.left_alone]
    why = f"mentions {pinned.current.short_name}"
    return pins + [(place, why) for place in other_mentions(pinned.tree, pinned.selection)]


def pull_request_body(
    pinned: Pinned,
    changes: Changes,
    files: Sequence[str],
    left: Sequence[tuple[str, str]],
    blocked_by: Sequence[str],
) -> str:
    sections = []
    if blocked_by:
        commits = (
            link(code(sha[:10]), pinned.upstream.commit_url(sha)) for sha in blocked_by[:_LISTED]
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

"""The changelog's sentences on what an upstream change reaches in this repository."""

from __future__ import annotations

from collections.abc import Sequence

from bot.report.changelog_style import Plain
from bot.report.text import plural
from bot.upstream.impact.finding import Impact

_SHOWN_PLACES = 3
_CHANGES = {
    "removed": "was removed",
    "deprecated": "was deprecated",
    "signature changed": "changed its signature",
    "changed in place": "changed upstream",
    "new version": "is a new version",
    "floor raised": "must now be",
    "ahead of onnxruntime": "is the new default for models, but",
    "new operators": "gains tests of the new operators",
}
_VERBS = {
    "api": "you use it",
    "path": "you name it",
    "requirement": "you allow or pin another version",
    "runtime": "you pin it",
    "operator": "you use the operator",
    "tests": "you run it",
}


def impact_lines(impacts: Sequence[Impact], style: Plain) -> list[str]:
    """New versions come last and share a line: a model keeps the version that its opset names."""
    lines = [_sentence(impact, style) for impact in impacts if impact.change != "new version"]
    versions = [impact for impact in impacts if impact.change == "new version"]
    for impact in sorted(filter(lambda i: i.lowerings, versions), key=lambda i: -len(i.lowerings)):
        name = style.code(impact.what.rpartition("-")[0])
        version = impact.what.rpartition("-")[2]
        lines.append(f"{name} changed upstream (new version {version}); {_reach(impact, style)}")
    if rest := [impact for impact in versions if not impact.lowerings]:
        named = (f"{style.code(impact.what)} ({_places(impact, style, 1)})" for impact in rest)
        lines.append(f"Operators that you use have a new version: {', '.join(named)}")
    return lines


def _sentence(impact: Impact, style: Plain) -> str:
    what = impact.what if impact.kind == "runtime" else style.code(impact.what)
    text = f"{what} {_CHANGES[impact.change]}"
    notes = [style.sha(impact.commit)] if impact.commit else []
    if impact.kind == "requirement":
        text += f" {style.code(impact.detail)}"
    elif impact.kind in ("runtime", "tests"):
        text += f" {style.text(impact.detail, 400)}"
    elif impact.detail:
        notes.insert(0, style.text(impact.detail, 200))
    if notes:
        text += f" ({', in '.join(notes)})"
    return f"{text}; {_reach(impact, style)}"


def _reach(impact: Impact, style: Plain) -> str:
    parts = []
    if count := len(impact.lowerings):
        parts.append(f"{plural(count, 'lowering emits', 'lowerings emit')} it")
    if impact.places:
        parts.append(f"{_VERBS[impact.kind]} at {_places(impact, style, _SHOWN_PLACES)}")
    return ", and ".join(parts)


def _places(impact: Impact, style: Plain, shown: int) -> str:
    more = len(impact.places) - shown
    places = ", ".join(map(style.code, impact.used_at[:shown]))
    return f"{places} and {more:,} more" if more > 0 else places

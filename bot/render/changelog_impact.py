"""The changelog's sentences on what an upstream change reaches in this repository."""

from __future__ import annotations

from collections.abc import Sequence

from bot.render.changelog_style import Plain
from bot.text import plural
from bot.upstream.impact.finding import Impact

_SENTENCES = 3
_CHANGES = {
    "removed": "was removed",
    "deprecated": "was deprecated",
    "signature changed": "changed its signature",
    "changed in place": "changed upstream",
    "new version": "is a new version",
    "floor raised": "must now be",
    "ahead of onnxruntime": "is the new default for models, but",
    "new operators": "gains tests of the new operators",
    "test data removed": "loses the stored data of",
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
    # Several new versions of one operator are used in the same places: the last stands for all.
    latest = {i.what.rpartition("-")[0]: i for i in impacts if i.change == "new version"}
    emitted = sorted((i for i in latest.values() if i.lowerings), key=lambda i: -len(i.lowerings))
    for impact in emitted[:_SENTENCES]:
        name, _, version = impact.what.rpartition("-")
        reach = _reach(impact, style)
        lines.append(f"{style.code(name)} changed upstream (new version {version}); {reach}")
    if others := [f"{style.code(i.what)} ({len(i.lowerings)})" for i in emitted[_SENTENCES:]]:
        lines.append(f"Other new versions, with how many lowerings emit each: {', '.join(others)}")
    rest = [i for i in latest.values() if i.places and i not in emitted[:_SENTENCES]]
    named = [f"{style.code(i.what)} ({style.code(i.used_at[0])})" for i in rest]
    if named:
        lines.append(f"Operators that you use have a new version: {_some(named, len(named), 8)}")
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
        notes.append(style.text(impact.detail, 200))
    if notes:
        text += f" ({': '.join(notes)})"
    return f"{text}; {_reach(impact, style)}"


def _reach(impact: Impact, style: Plain) -> str:
    parts = []
    if count := len(impact.lowerings):
        parts.append(f"{plural(count, 'lowering emits', 'lowerings emit')} it")
    if impact.places:
        places = _some([style.code(place) for place in impact.used_at], len(impact.places), 3)
        parts.append(f"{_VERBS[impact.kind]} at {places}")
    return ", and ".join(parts)


def _some(items: Sequence[str], count: int, shown: int) -> str:
    text = ", ".join(items[:shown])
    return f"{text} and {count - shown:,} more" if count > shown else text

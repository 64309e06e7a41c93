"""The changelog's sentences on what an upstream change reaches in this repository."""

from __future__ import annotations

from collections.abc import Sequence

from bot.render.changelog_style import Plain
from bot.text import plural
from bot.upstream.impact.finding import Impact

_PLACES = 3
#: Each use of a name needs an edit, so all are shown, short of flooding the page.
_PLACES_OF_A_NAME = 200
_CHANGES = {
    "removed": "was removed",
    "deprecated": "was deprecated",
    "signature changed": "changed its signature",
    "changed in place": "changed upstream",
    "new version": "is a new version",
    "uses a removed name": "uses the removed",
    "floor raised": "must now be",
    "ahead of onnxruntime": "is the new default for models, but",
    "new operators": "gains tests of the new operators",
    "test data removed": "loses the stored data of",
}
_VERBS = {
    "api": "you use it",
    "package": "you need it",
    "path": "you name it",
    "requirement": "you allow or pin another version",
    "runtime": "you pin it",
    "operator": "you use the operator",
    "tests": "you run it",
}


def impact_lines(impacts: Sequence[Impact], style: Plain) -> list[str]:
    return [_sentence(impact, style) for impact in impacts]


def _sentence(impact: Impact, style: Plain) -> str:
    what = impact.what if impact.kind == "runtime" else style.code(impact.what)
    text = f"{what} {_CHANGES[impact.change]}"
    notes = [style.sha(impact.commit)] if impact.commit else []
    if impact.kind == "requirement":
        text += f" {style.code(impact.detail)}"
    elif impact.kind in ("runtime", "tests", "package"):
        text += f" {style.text(impact.detail, 400)}"
    elif impact.detail:
        notes.append(style.text(impact.detail, 200))
    if notes:
        text += f" ({': '.join(notes)})"
    offers = [
        f"; upstream offers {style.code(new)}" + (f" for {style.code(old)}" * (old != impact.what))
        for old, new in impact.replacements.items()
    ]
    return "; ".join(filter(None, [text, _reach(impact, style)])) + "".join(offers)


def _reach(impact: Impact, style: Plain) -> str:
    parts = []
    if count := len(impact.lowerings):
        parts.append(f"{plural(count, 'lowering emits', 'lowerings emit')} it")
    if impact.places:
        shown = _PLACES_OF_A_NAME if impact.kind == "api" else _PLACES
        places = _some(style.places(impact.used_at[:shown]), len(impact.places), shown)
        parts.append(f"{_VERBS[impact.kind]} at {places}")
    return ", and ".join(parts)


def _some(items: Sequence[str], count: int, shown: int) -> str:
    text = ", ".join(items[:shown])
    return f"{text} and {count - shown:,} more" if count > shown else text

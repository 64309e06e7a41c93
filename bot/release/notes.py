"""Release notes, in Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from bot.config import Config, Dependency
from bot.git.checkout import Tree
from bot.release.entries import SECTIONS, Bump, Change
from bot.text import code, escape, link, one_line, plural
from bot.upstream import Upstream, upstream_url
from bot.upstream.compare import compare
from bot.upstream.urls import is_onnx
from bot.upstream.versions import parse_version, weekly_date
from pipelines.errors import UserError
from pipelines.progress import note, working
from pipelines.revision import Revision

_MOST_OPERATORS = 60


def render(changes: Sequence[Change], tree: Tree, config: Config, web_url: str | None) -> str:
    parts = []
    for section in SECTIONS:
        entries = [
            _bump_entry(change.bump, tree, config) if change.bump else _entry(change, web_url)
            for change in changes
            if change.section == section
        ]
        parts += [f"### {section}", "\n".join(entries)] if entries else []
    return "\n\n".join(parts)


def _entry(change: Change, web_url: str | None) -> str:
    scope = f"**{escape(change.scope, 60)}:** " if change.scope.strip() else ""
    label, page = change.commit[:7], f"commit/{change.commit}"
    if change.number:
        label, page = f"#{change.number}", f"pull/{change.number}"
    detail = f"\n  {_prose(change.detail, 1000)}" if change.detail.strip() else ""
    source = link(label, web_url and f"{web_url}/{page}")
    return f"- {scope}{_prose(change.text, 300)} ({source}){detail}"


def _prose(text: str, limit: int) -> str:
    """A commit's words as inert text, except that `code` standing between spaces stays code."""
    pieces = re.split(r"(?:^| )`([^`]+)`(?=[ .,:;]|$)", one_line(text, limit))
    result = escape(pieces[0])
    for span, rest in zip(pieces[1::2], pieces[2::2], strict=True):
        result += f" {code(span)}{' ' if rest.startswith(' ') else ''}{escape(rest)}"
    return result.strip()


def _revision(name: str) -> Revision:
    if version := parse_version(name):
        return Revision("weekly" if weekly_date(version) else "release", name)
    return Revision("commit", commit=name)


def _bump_entry(bump: Bump, tree: Tree, config: Config) -> str:
    dependency = config.dependency.get(bump.name) or Dependency(bump.name)
    name = "ONNX" if bump.name == "onnx" else escape(bump.name, 60)
    origin = f" from {escape(_revision(bump.old).short_name, 60)}" if bump.old else ""
    count = f", in {plural(bump.count, 'update')}" if bump.count > 1 else ""
    lines = [f"- Update {name}{origin} to {escape(_revision(bump.new).short_name, 60)}{count}"]
    if is_onnx(dependency):
        try:
            lines += _spec_lines(bump, dependency, tree)
        except UserError as error:
            note(f"warning: the notes lack ONNX's operator changes. {error}")
            lines.append("The opset and operator changes could not be read from upstream.")
    return "\n  - ".join(lines)


def _spec_lines(bump: Bump, dependency: Dependency, tree: Tree) -> Iterator[str]:
    from bot.pins import find_pins

    names = [bump.old or "", bump.new]
    if not all(parse_version(name) or re.fullmatch("[0-9a-f]{7,40}", name) for name in names):
        raise UserError("The update's commit message does not name both pins.")
    pin_urls = []
    with suppress(UserError):  # the pin may be gone by now
        pin_urls = [] if dependency.upstream else [p.upstream for p in find_pins(tree, dependency)]
    upstream = Upstream(dependency, upstream_url(dependency, None, pin_urls))
    with working(f"Reading what changed in {bump.name}"):
        old, new = (_revision(n) if parse_version(n) else upstream.resolve(n) for n in names)
        changes = compare(upstream, old, new)
    if changes.spec_unavailable:
        raise UserError(changes.spec_unavailable)
    spec = changes.spec
    for label, (before, after) in (("Opset", spec.opset), ("IR version", spec.ir_version)):
        if before and after and before != after:
            yield f"{label} {before} → {after}"
    groups = {
        "Operators added": spec.added,
        "Operators with a new version": spec.new_version,
        "Operators removed": spec.removed,
        "Operators changed in place": list(spec.altered),
    }
    for label, operators in groups.items():
        shown = [code(str(operator), 80) for operator in operators[:_MOST_OPERATORS]]
        more = f" and {len(operators) - len(shown)} more" if len(shown) < len(operators) else ""
        if shown:
            yield f"{label}: {', '.join(shown)}{more}"
    if not any(groups.values()):
        yield "No operator changed."

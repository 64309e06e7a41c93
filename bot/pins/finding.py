"""Chooses the few files that could hold a pin, and offers each to the forms."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from bot.config import CONFIG_PATH, Dependency
from bot.git.checkout import SUBMODULE_MODE, Tree
from bot.pins.forms import FORMS, lock, pattern, submodule, whole_file
from bot.pins.pin import Pin
from bot.pins.source import Form, Source
from bot.pins.subject import Subject
from pipelines.errors import UserError

_MAX_FILE_BYTES = 32 << 20
_BATCH_BYTES = 16 << 20
_NOT_OURS = re.compile(
    r"(?:^|/)(?:node_modules|site-packages|issue_template)/"
    r"|(?:^|/)(?:change(?:log|s)|history|news|readme|release[-_]?notes)[^/]*$"
)
# These endings are mostly source code and data, so the path has to suggest more.
_NEEDS_HINT = {
    (".py",): re.compile(
        r"^(?!(?:.*/)?tests?[/_])(?:.*/)?(?:"
        r"(?:\.?ci|\.github|docker|scripts?|tools|utils)/(?:[^/]+/)?[^/]+"
        r"|(?:setup|noxfile|conanfile|install|build|dep|requirements|_?version|const)[^/]*)$"
    ),
    (".txt", ".in"): re.compile(r"req|constraint|dep|pin|pip|lock|freeze|packages|cmakelists"),
}


class NoPin(UserError):
    """The commit does not pin the dependency at all."""


def find_pins(tree: Tree, dependency: Dependency) -> list[Pin]:
    """Every pin of the dependency in the commit. Raises UserError if there is none."""
    subject = Subject(dependency)
    if dependency.files:
        found = [pin for name in dependency.files for pin in _configured(tree, name, subject)]
    else:
        usual = set(_candidates(tree.entries, subject))
        found = []
        for source in read_sources(tree, sorted(usual | _for_patterns(tree, subject))):
            known = source.path in usual
            found += _discovered(source, subject) if known else pattern.find(source, subject)
    if not found:
        raise _no_pin(tree, dependency, subject)
    return list(dict.fromkeys(found)) if dependency.files else found


def read_sources(tree: Tree, paths: Iterable[str], *, configured: bool = False) -> Iterator[Source]:
    """The regular files among these paths, read a batch at a time to keep memory flat."""
    entries = ((path, tree.entries.get(path)) for path in paths)
    ids = {path: entry.object_id for path, entry in entries if entry and entry.mode[:3] == "100"}
    if not ids:
        return
    request = "\n".join(ids.values()).encode()
    sizes = tree.git.run("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=request)
    batches: list[list[str]] = [[]]
    total = 0
    for path, size in zip(ids, sizes.splitlines(), strict=True):
        if not size.isdigit():
            raise UserError(f"This clone lacks the contents of {path}. Fetch them and run again.")
        if int(size) > _MAX_FILE_BYTES:
            if configured:
                raise UserError(f"{path} is larger than 32 MiB, the most that a pin's file may be.")
            continue
        if (total := total + int(size)) > _BATCH_BYTES:
            total = int(size)
            batches.append([])
        batches[-1].append(path)
    for batch in batches:
        contents = tree.git.read_objects(ids[path] for path in batch)
        yield from (Source(tree, p, contents[ids[p]], configured=configured) for p in batch)


def _candidates(paths: Iterable[str], subject: Subject) -> Iterator[str]:
    known = re.compile("|".join({form.files for form in FORMS})).fullmatch
    named = re.compile("|".join(map(re.escape, subject.needles))).search
    for path in paths:
        lower = path.lower()
        if named(lower) and whole_file.is_named_for(lower, subject):
            yield path
        elif known(lower.rpartition("/")[2]) and path != CONFIG_PATH:
            hints = (hint for ends, hint in _NEEDS_HINT.items() if lower.endswith(ends))
            if all(hint.search(lower) for hint in hints) and not _NOT_OURS.search(lower):
                yield path


def _for_patterns(tree: Tree, subject: Subject) -> set[str]:
    """A configured pattern may be meant for any file that names the dependency."""
    if not subject.patterns:
        return set()
    words = [f"-e{needle}" for needle in subject.needles]
    listing = tree.git.attempt("grep", "-lziIF", "--no-color", *words, tree.commit, "--") or ""
    paths = {row.removeprefix(f"{tree.commit}:") for row in listing.split("\0")}
    paths |= {p for p in tree.entries if any(needle in p.lower() for needle in subject.needles)}
    return paths - {CONFIG_PATH}


def _discovered(source: Source, subject: Subject) -> list[Pin]:
    text = f"{source.path} {source.text}".lower()
    if not any(needle in text for needle in subject.needles):
        return []
    return _pins_in(source, subject, _forms_for(source))


def _forms_for(source: Source) -> list[Form]:
    if lock.is_lock(source):
        return [lock.FORM]
    return [form for form in FORMS if not form.files or re.fullmatch(form.files, source.name)]


def _pins_in(source: Source, subject: Subject, forms: Iterable[Form]) -> list[Pin]:
    pins: list[Pin] = []
    claimed: set[tuple[str, int]] = set()
    for form in forms:
        for pin in form.find(source, subject):
            # Two forms may disagree on whether "v" is a part of the value, but not on its end.
            ends = {(slot.path, slot.span[1]) for slot in pin.slots}
            if not ends or not ends <= claimed:
                pins.append(pin)
                claimed |= ends
    return sorted(pins, key=lambda pin: pin.line)


def _configured(tree: Tree, name: str, subject: Subject) -> list[Pin]:
    """The pins in one entry of `files`: a file, a submodule, a folder or a glob."""
    path = posixpath.normpath(name.strip().replace("\\", "/")).lstrip("/")
    if entry := tree.entries.get(path):
        if entry.mode == SUBMODULE_MODE:
            return list(submodule.at_path(tree, path))
        pins = []
        for source in read_sources(tree, [path], configured=True):
            pins += _pins_in(source, subject, _forms_for(source)) or _pins_in(
                source, subject, FORMS
            )
    else:
        paths = [p for p in tree.entries if fnmatchcase(p, path) or p.startswith(f"{path}/")]
        if not paths:
            raise UserError(
                f"{CONFIG_PATH} lists {name} in `files`, but commit {tree.commit[:10]} has no "
                "such file. Commit it, or correct the path."
            )
        pins = [pin for source in read_sources(tree, paths) for pin in _discovered(source, subject)]
    if not pins:
        raise UserError(
            f"{CONFIG_PATH} lists {name} in `files`, but it holds no pin of {subject.package}. "
            f"Pin it there, as in `{subject.package}==VERSION`, or add a regular expression for "
            "the pin to `patterns`."
        )
    return pins


def _no_pin(tree: Tree, dependency: Dependency, subject: Subject) -> UserError:
    package = subject.package
    advice = _near_miss(tree, subject) or (
        f"Commit a pin, or name yours with `files` and `patterns` under "
        f"[dependency.{dependency.name}] in {CONFIG_PATH}."
    )
    return NoPin(
        f"Found no pin of {package} in commit {tree.commit[:10]}: no submodule, `{package}==` "
        f"requirement, lock file entry, git or archive URL, or file holding its commit. {advice}"
    )


def _near_miss(tree: Tree, subject: Subject) -> str | None:
    changed = tree.git.attempt("diff-index", "--name-only", "-z", tree.commit) or ""
    untracked = tree.git.attempt("ls-files", "-z", "--others", "--exclude-standard") or ""
    uncommitted = set(f"{changed}\0{untracked}".split("\0"))
    for path in _candidates(sorted(uncommitted), subject):
        file = tree.git.path / path
        if file.is_file():
            with file.open("rb") as stream:
                source = Source(tree, path, stream.read(_MAX_FILE_BYTES))
            named = path == submodule.MANIFEST and subject.package in source.text.lower()
            if named or (path != submodule.MANIFEST and _discovered(source, subject)):
                return f"{path} has one that is not committed. Commit it first."
    loose = re.compile(
        rf"""(?m)(?:^[ \t-]*|["']){subject.package_pattern}"""
        r"""(?:\[[\w, ]*\])? *(?:(?:[<>~!]=?|==(?=[\d.]+\*)|= *"[\^~>*])[^\s"';]*|$|(?=["'],))"""
    )
    listed = (
        p for p in _candidates(tree.entries, subject) if not p.endswith((".yml", ".yaml", ".sh"))
    )
    for source in read_sources(tree, listed):
        if subject.package in source.text.lower() and (match := loose.search(source.code)):
            written = source.code[match.start("name") : match.end()].strip()
            return (
                f"{source.path}:{source.line_at(match.start('name'))} has `{written}`, which "
                f"allows many versions. Change it to `{subject.package}==VERSION`, or commit a "
                "lock file."
            )
    return None

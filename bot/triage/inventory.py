"""Which tests came, went or stopped running between the base and the head."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field

from bot.triage.pin_names import pin_names, without_pins
from pipelines.results.model import WHOLE_JOB, JobKey, JobResult, Results, all_of

_POSITION = re.compile(r"_(\d+)(?=_[^\W\d])")


@dataclass
class Differences:
    added: set[str] = field(default_factory=set)
    removed: set[str] = field(default_factory=set)
    newly_skipped: set[str] = field(default_factory=set)
    fixed: set[str] = field(default_factory=set)
    #: The base's name for each test that was only renumbered, or whose id holds the pin.
    old_names: dict[str, str] = field(default_factory=dict)
    #: Tests that a job ran at the base, and does not mention at the head.
    vanished: dict[JobKey, set[str]] = field(default_factory=dict)
    #: Tests that a job ran at the base, and skips at the head.
    skipped: dict[JobKey, set[str]] = field(default_factory=dict)


def tests_of(results: Results) -> set[str]:
    groups = (g for job in results.jobs.values() for g in (job.passed, job.skipped, job.faults))
    return all_of(groups) - {WHOLE_JOB}


def compare_tests(head: Results, base: Results) -> Differences:
    at_head, at_base = tests_of(head), tests_of(base)
    differences = Differences(old_names=_renumbered(at_head, at_base) | _repinned(head, base))
    new_names = {old: new for new, old in differences.old_names.items()}
    differences.added = at_head - at_base - differences.old_names.keys()
    gone = at_base - at_head - new_names.keys()
    differences.removed = set(gone)
    for key, before in base.jobs.items():
        after = head.jobs.get(key)
        if after is None or after.gaps or not after.files:  # these did not run; nobody removed them
            differences.removed -= {test for test in gone if _mentions(before, test)}
        if after is not None and after.files and before.files:
            _compare_job(before, after, new_names, differences)
    for key, after in head.jobs.items():
        earlier = base.jobs.get(key)
        if earlier and (earlier.gaps or not earlier.files):
            differences.added -= {test for test in differences.added if _mentions(after, test)}
    differences.added -= _of_uncollected(differences.added, head, base)
    differences.removed -= _of_uncollected(differences.removed, head, base)
    differences.fixed -= all_of(job.faults for job in head.jobs.values())
    return differences


def _mentions(job: JobResult, test: str) -> bool:
    return test in job.passed or test in job.skipped or test in job.faults


def _compare_job(
    before: JobResult, after: JobResult, new_names: dict[str, str], differences: Differences
) -> None:
    failed = {new_names.get(test, test) for test in before.faults if test != WHOLE_JOB}
    differences.fixed |= {test for test in failed if after.passes(test) and test not in after.flaky}
    stopped = {new_names.get(test, test) for test in before.passed - after.passed} | failed
    stopped = stopped - after.passed - after.faults.keys()
    if repaired := before.uncollected - after.uncollected:
        # The stand-in for a module that could not be imported gives way to the module's tests.
        back = {module for test in after.passed for module in _modules(test)} & repaired
        stand_ins = {test for test in stopped if _dotted(test) in back}
        differences.fixed |= stand_ins
        stopped -= stand_ins
    skipped_modules = {module for module in after.uncollected if f"::{module}" in after.skipped}
    skipped = stopped & after.skipped
    if skipped_modules:
        skipped |= {test for test in stopped if skipped_modules.intersection(_modules(test))}
    # A job can run a test in two settings, and now skip it in one of them.
    skipped |= (after.skipped - before.skipped) & before.passed
    differences.newly_skipped |= skipped
    differences.skipped[after.key], differences.vanished[after.key] = skipped, stopped - skipped


def _dotted(test: str) -> str:
    return test.replace("::", ".").strip(".")


def _modules(test: str) -> list[str]:
    """Every dotted name that the test lies under."""
    names = test.partition("::")[0].split(".", 50)
    return [".".join(names[:end]) for end in range(1, len(names) + 1)]


def is_uncollected(test: str, modules: set[str]) -> bool:
    return bool(modules) and not modules.isdisjoint([*_modules(test), _dotted(test)])


def _of_uncollected(tests: set[str], *sides: Results) -> set[str]:
    modules = all_of(job.uncollected for side in sides for job in side.jobs.values())
    return {test for test in tests if is_uncollected(test, modules)}


def _repinned(head: Results, base: Results) -> dict[str, str]:
    """Old names by new, for tests whose id holds the version of the pin."""
    old_names: dict[str, str] = {}
    for key, after in head.jobs.items():
        before = base.jobs.get(key)
        if before and (pins := pin_names(after, before)):
            ours, theirs = (all_of((j.passed, j.skipped, j.faults)) for j in (after, before))
            old = {without_pins(test, pins): test for test in theirs - ours}
            new = {without_pins(test, pins): test for test in ours - theirs}
            old_names |= {new[common]: old[common] for common in old.keys() & new.keys()}
    return old_names


def _renumbered(at_head: set[str], at_base: set[str]) -> dict[str, str]:
    """Old names by new, for tests numbered by position whose position moved.

    A number is a position only if another test of the family has taken or left it: a test that
    goes from `opset_18_add` to `opset_19_add` is a different test.
    """
    new, old = _by_description(at_head - at_base), _by_description(at_base - at_head)
    pairs = [
        (new[key][0], old[key][0])
        for key in new.keys() & old.keys()
        if len(new[key]) == len(old[key]) == 1
    ]
    if not pairs:
        return {}
    families = tuple({_place(after)[0] for after, _ in pairs})
    if len(families) <= 100:  # with more, looking at every test is quicker
        at_head, at_base = (
            {t for t in side if t.startswith(families)} for side in (at_head, at_base)
        )
    head_places, base_places = _places(at_head), _places(at_base)
    return {
        after.string: before.string
        for after, before in pairs
        if (_place(before) in head_places or _place(after) in base_places)
        and len(head_places.get(_place(after), ())) == len(base_places[_place(before)]) == 1
    }


def _position(test: str) -> re.Match[str] | None:
    return _POSITION.search(test, test.find("::"))


def _place(position: re.Match[str]) -> tuple[str, str]:
    return position.string[: position.start()], position[1].lstrip("0")


def _places(tests: set[str]) -> dict[tuple[str, str], list[str]]:
    places = defaultdict(list)
    for position in filter(None, map(_position, tests)):
        places[_place(position)].append(position.string)
    return places


def _by_description(tests: set[str]) -> dict[tuple[str, str], list[re.Match[str]]]:
    found = defaultdict(list)
    for position in filter(None, map(_position, tests)):
        test = position.string
        found[test[: position.start()], test[position.end() :]].append(position)
    return found

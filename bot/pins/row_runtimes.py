"""Gives each moved row of CI an onnxruntime that reads the target's models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from packaging.version import Version

from bot.pins import pythons, runtimes
from bot.pins.companions import moved_to
from bot.pins.installs import Installs
from bot.pins.pin import Pin
from bot.pins.ranges import Range
from bot.pins.resolver import THIS_PYTHON, best_version
from bot.pins.runtimes import Formats
from bot.pins.step import Step
from pipelines.uv import UvError

_CI_FILES = ("noxfile.py", "tox.ini")


def runtime_steps(
    pins: Sequence[Pin], installs: Installs, in_ci: pythons.InCi, formats: Formats
) -> Iterator[Step]:
    """The project's own requirement is not touched: only failing tests can justify that."""
    seen: set[Range] = set()
    for pin in pins:
        is_ci = pin.path.endswith(_CI_FILES) or pin.path.startswith(".github/")
        for install in installs.of([pin], []) if pin.row or is_ci else ():
            oldest = min(in_ci.of(pin), key=Version, default=THIS_PYTHON)
            for each in install.others:
                if each.name in runtimes.PACKAGES and each.path == pin.path and each not in seen:
                    seen.add(each)
                    yield _step(each, formats, oldest, is_shared=each in install.shared)


def _step(each: Range, formats: Formats, python: str, *, is_shared: bool) -> Step:
    wanted = f"opset {formats.opset} and IR version {formats.ir_version}"
    try:
        limits = _limits(each)
        if limits is None or limits.covers(formats):
            return Step()
        python = max(python, "3.8", key=Version)
        version = runtimes.least_runtime(*formats, python, each.name)
        found = f"{version} is the oldest that does"
        if version is None:
            version = _closest(each, formats, limits, python)
            found = f"none for Python {python} does yet"
            found += f", but {version} reads that IR version" if version else ""
    except UvError as error:
        return Step(left=[(each.place, f"may not read {wanted}. {error}")])
    why = f"`{each.written}` does not read {wanted}, and {found}"
    if version is None or is_shared:
        return Step(left=[(each.place, why)])
    return Step(moved_to(each, version), [(each.place, why)], replaced=[each])


def _limits(each: Range) -> Formats | None:
    """What the newest runtime that the range allows reads. None if it has no cap."""
    if not each.is_capped:
        return None
    version = each.exact or best_version(f"{each.name}{each.specifier}")
    return runtimes.limits_of(version) if version else None


def _closest(each: Range, formats: Formats, limits: Formats, python: str) -> str | None:
    """A model can be given an older opset, but no runtime skips the check of its IR version."""
    if limits.ir_version >= formats.ir_version:
        return None
    return runtimes.least_runtime(limits.opset, formats.ir_version, python, each.name)

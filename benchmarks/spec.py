"""Checks the spec reader: ONNX's real changelog must say what the published wheels say.

python -m benchmarks.spec PATH_TO_A_FULL_CLONE_OF_ONNX [VERSION...]

It installs one wheel for each version, by default every release from 1.16 on.
"""

from __future__ import annotations

import sys
from itertools import pairwise

from bot.config import Dependency
from bot.upstream import Upstream
from bot.upstream.snapshot import GitSnapshot, WheelSnapshot
from bot.upstream.spec import Spec, diff_specs

_FIRST = (1, 16)


def _facts(spec: Spec) -> set[str]:
    return {f"opset {spec.opset}", f"IR {spec.ir_version}", *map(str, spec.schemas)}


def _changes(old: Spec, new: Spec) -> set[str]:
    """All but the wording, which a wheel lays out in another way."""
    diff = diff_specs(old, new)
    groups = {
        "added": diff.added,
        "new version": diff.new_version,
        "removed": diff.removed,
        "altered": list(diff.altered),
    }
    return {f"{kind} {operator}" for kind, group in groups.items() for operator in group}


def _agree(name: str, from_git: set[str], from_wheels: set[str]) -> bool:
    print(f"{name}: {len(from_git & from_wheels)} of {len(from_git | from_wheels)} facts agree")
    for fact in sorted(from_git ^ from_wheels):
        print(f"  only in {'git' if fact in from_git else 'the wheels'}: {fact}")
    return from_git == from_wheels


def main(clone: str, versions: list[str]) -> bool:
    upstream = Upstream(Dependency("onnx"), clone)
    final = [str(v) for v in upstream.releases if v.release >= _FIRST and not v.is_prerelease]
    git, wheels, results = {}, {}, []
    for version in versions or final:
        release = upstream.resolve(version)
        git[version] = GitSnapshot(upstream, release.commit or "").spec()
        wheels[version] = WheelSnapshot(upstream, release).spec()
        results.append(_agree(version, _facts(git[version]), _facts(wheels[version])))
    for old, new in pairwise(git):
        sides = (_changes(specs[old], specs[new]) for specs in (git, wheels))
        results.append(_agree(f"{old} to {new}", *sides))
    return all(results)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(0 if main(sys.argv[1], sys.argv[2:]) else 1)

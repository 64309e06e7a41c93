"""Releases on the package index, as uv sees them: not yanked, and with a wheel for this Python."""

from __future__ import annotations

import shutil
import sys
from datetime import datetime

from pipelines.errors import UserError
from pipelines.uv import UvError, run_uv

_COMPILE = ("pip", "compile", "-", "--no-deps", "--no-header", "--no-annotate")


class NoUploadDates(UserError):
    pass


def newest_on_index(
    package: str,
    specifier: str,
    *,
    prereleases: bool,
    before: datetime | None = None,
    oldest: bool = False,
) -> str | None:
    """The highest or `oldest` version that fits. A package that the index lacks is an error."""
    jobs_python = shutil.which("python") or sys.executable
    options = ["--only-binary", ":all:", "--python", jobs_python]
    options += ["--prerelease", "allow" if prereleases else "disallow"]
    if oldest:
        options += ["--resolution", "lowest"]
    if before:
        options += ["--exclude-newer", f"{before:%Y-%m-%dT%H:%M:%SZ}"]
    try:
        answer = run_uv(*_COMPILE, *options, stdin=f"{package}{specifier}")
    except UvError as error:
        said = " ".join(error.stderr.split())
        if "upload date" in said or "publish time" in said:
            raise NoUploadDates(
                f"The package index gives no upload dates for {package}, so cooldown_days cannot "
                "be applied. Remove that setting, or use an index that has them."
            ) from error
        if "No solution found" not in said:
            raise
        if "was not found in" in said:
            raise UserError(f"The package index has no package named {package}.") from error
        return None
    return next(row.partition("==")[2].split()[0] for row in answer.splitlines() if "==" in row)

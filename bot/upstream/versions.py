"""Versions as tags and the package index spell them."""

from __future__ import annotations

from datetime import UTC, datetime

from packaging.version import InvalidVersion, Version


def parse_version(text: str) -> Version | None:
    """A bare number is not taken for one: tags and short commits look like that too."""
    try:
        return Version(text) if "." in text else None
    except InvalidVersion:
        return None


def names_weekly(name: str) -> bool:
    version = parse_version(name)
    return bool(version and weekly_date(version))


def weekly_date(version: Version) -> datetime | None:
    """The start of the day in a version such as 1.19.0.dev20250602."""
    digits = str(version.dev)
    try:
        return datetime.strptime(digits, "%Y%m%d").replace(tzinfo=UTC) if digits[7:] else None
    except ValueError:
        return None

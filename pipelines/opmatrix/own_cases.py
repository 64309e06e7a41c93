"""Cases for what OpInfo does not reach."""

from __future__ import annotations

from typing import Any

OWN_CASES: dict[str, Any] = {}

"""The triage report as JSON, which is also how it travels between machines."""

from __future__ import annotations

from typing import Any

import msgspec

from bot.render.markdown import render_markdown
from bot.triage.report import Report
from pipelines.errors import UserError
from pipelines.stored import FORMAT_VERSION, check_version, decode

_NAME = "The triage report"


def report_to_json(report: Report) -> dict[str, Any]:
    """What `bot triage --json` prints."""
    data = {"version": FORMAT_VERSION, "verdict": report.verdict, **msgspec.to_builtins(report)}
    for failure in data["failures"]:
        failure["suspect_details"] = failure["suspects"]
        failure["suspects"] = [suspect["sha"] for suspect in failure["suspect_details"]]
    data["coverage"] = report.coverage and msgspec.to_builtins(report.coverage.as_json())
    return {**data, "base": data["base"] or {}, "markdown": render_markdown(report)}


def report_from_json(data: Any) -> Report:
    """Read back what `report_to_json` gave."""
    check_version(data, _NAME)
    try:
        failures = [{**item, "suspects": item["suspect_details"]} for item in data["failures"]]
        # A report that has lost either list would read as a pass, so neither has a default here.
        stored = {"failures": failures, "problems": data["problems"], "base": data["base"] or None}
    except (KeyError, TypeError) as error:
        raise UserError(f"{_NAME} is damaged ({error}). Make it again.") from error
    return decode({**data, **stored}, Report, _NAME)

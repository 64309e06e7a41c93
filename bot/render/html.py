"""The triage report as one web page, with everything that the comment had to cut."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from bot.render import summary
from bot.render.coverage import coverage_summary
from bot.text import plural
from bot.triage.report import Report
from pipelines.progress import printable

_PAGE = Path(__file__).with_name("page")


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.tests["web_address"] = lambda url: str(url).startswith(("https://", "http://"))
    style, script = ((_PAGE / name).read_text("utf-8") for name in ("report.css", "report.js"))
    return environment.get_template("report.html").render(
        report=report,
        summary=summary,
        plural=plural,
        coverage_summary=coverage_summary,
        columns=sorted({column for cells in report.matrix.values() for column in cells}),
        past_jobs=sorted({job for past in report.history for job in past.jobs}),
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )

"""The triage report as one web page, with everything that the comment had to cut."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path

import jinja2
from markupsafe import Markup

from bot.render import coverage, summary, todo
from bot.render.page_data import page_data, web_address
from bot.triage.report import Report
from pipelines.progress import without_controls

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = ("elements.js", "lists.js", "grid.js", "search.js")


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: without_controls(value) if type(value) is str else value,
    )
    environment.tests["web_address"] = web_address
    script = "".join((_PAGE / name).read_text("utf-8") for name in _SCRIPTS)
    data = json.dumps(page_data(report), ensure_ascii=False, separators=(",", ":"))
    return environment.get_template("report.html").render(
        report=report,
        summary=summary,
        coverage=coverage,
        steps=todo.steps(report),
        past_jobs=sorted({job for past in report.history for job in past.jobs}),
        style=Markup((_PAGE / "report.css").read_text("utf-8")),
        data=Markup(data.replace("<", "\\u003c")),  # so that no text can end the script element
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )

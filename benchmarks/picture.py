"""Draws docs/report.png from a real bump of the example project.

python -m benchmarks.picture [options of bot bump-onnx, such as --upstream PATH]
"""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import BOT
from bot.render.html import render_html
from bot.render.json_report import report_from_json
from tests.support.browser import CHROMIUM, browser

ROOT = Path(__file__).parent.parent
WIDTH, HEIGHT = 980, 720


def _bump_example(project: Path, options: list[str]) -> str:
    """The web page for the example's bump, before any repair."""
    shutil.copytree(ROOT / "examples/model-tools", project)
    config = project / ".github/bot.toml"
    config.write_text(config.read_text().partition("[job.matrix]")[0])  # it would be out of view
    git = ["git", "-C", project, "-c", "user.name=example", "-c", "user.email=example@example.com"]
    for command in ("init -q -b main", "add .", "commit -q --no-gpg-sign -m Start"):
        subprocess.run([*git, *command.split()], check=True)
    bump = [BOT, "-C", project, "bump-onnx", "--local", "--no-fix", "--to", "1.19.0", "--json"]
    answer = json.loads(subprocess.check_output([*bump, *options]))
    return render_html(report_from_json(answer["triage"]))


def main() -> None:
    if not CHROMIUM:
        sys.exit("This needs chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        report.write_text(_bump_example(Path(folder, "model-tools"), sys.argv[1:]), "utf-8")
        with browser() as page:
            page.open(report, WIDTH, HEIGHT)
            (ROOT / "docs/report.png").write_bytes(page.picture())


if __name__ == "__main__":
    main()

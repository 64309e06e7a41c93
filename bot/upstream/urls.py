"""Where upstream is: for git, and for people."""

from __future__ import annotations

import re
from collections.abc import Iterable

from bot.config import ONNX_UPSTREAM, Dependency
from pipelines.secrets import without_credentials

_WEB = re.compile(r"https?://[^/]+/.+")
_SSH = re.compile(r"(?:(?:ssh|git)://(?:[\w.-]+@)?([\w.-]+)(?::\d+)?/|[\w.-]+@([\w.-]+):/?)(.+)")


def upstream_url(
    dependency: Dependency, option: str | None = None, pin_urls: Iterable[str | None] = ()
) -> str | None:
    """The `--upstream` option, else the config, else a pin's URL, else ONNX's own for ONNX."""
    default = ONNX_UPSTREAM if is_onnx(dependency) else None
    return option or dependency.upstream or next(filter(None, pin_urls), default)


def is_onnx(dependency: Dependency) -> bool:
    return dependency.package.lower() in ("onnx", "onnx-weekly", "onnx_weekly")


def web_address(url: str) -> str | None:
    """The project's page on its forge. A path has none."""
    url = re.split("[?#]", without_credentials(url))[0].rstrip("/").removesuffix(".git")
    if ssh := _SSH.fullmatch(url):
        return f"https://{ssh[1] or ssh[2]}/{ssh[3]}"
    return url if _WEB.fullmatch(url) else None

"""Everything that reads upstream: its revisions, what changed between two, and what that hits."""

from bot.upstream.mirror import Unreachable
from bot.upstream.source import Upstream
from bot.upstream.urls import upstream_url

__all__ = ["Unreachable", "Upstream", "upstream_url"]

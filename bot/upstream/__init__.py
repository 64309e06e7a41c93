"""Everything that reads upstream: its revisions, what changed between two, and what that hits."""

from bot.upstream.changes import Changes, compare
from bot.upstream.history import Commit
from bot.upstream.mirror import Unreachable
from bot.upstream.source import Upstream
from bot.upstream.urls import upstream_url

__all__ = ["Changes", "Commit", "Unreachable", "Upstream", "compare", "upstream_url"]

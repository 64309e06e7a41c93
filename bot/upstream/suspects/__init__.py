"""Which upstream commits most likely caused a failure, judged from text alone, with no build."""

from bot.upstream.suspects.clues import Failure
from bot.upstream.suspects.ranking import Suspect, rank

__all__ = ["Failure", "Suspect", "rank"]

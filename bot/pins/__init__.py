"""Finds where a commit pins a dependency, and works out the edits that move those pins."""

from bot.pins.finding import find_pins
from bot.pins.locks import refresh
from bot.pins.mentions import other_mentions
from bot.pins.moving import move_pins
from bot.pins.pin import Pin
from bot.pins.selection import LeftAlone, Selection, select_pins

__all__ = [
    "LeftAlone",
    "Pin",
    "Selection",
    "find_pins",
    "move_pins",
    "other_mentions",
    "refresh",
    "select_pins",
]

"""Finds how a commit depends on a package, and works out the edits that move it.

`bot.pins.plan` has the edits of a whole bump. It is imported late, since most runs need none.
"""

from bot.pins.caps import cap_edits
from bot.pins.finding import find_pins
from bot.pins.locks import refresh
from bot.pins.moving import move_pins
from bot.pins.pin import Pin
from bot.pins.ranges import Range
from bot.pins.selection import LeftAlone, Selection, select_pins
from bot.pins.usage import Track, Usage, find_usage

__all__ = [
    "LeftAlone",
    "Pin",
    "Range",
    "Selection",
    "Track",
    "Usage",
    "cap_edits",
    "find_pins",
    "find_usage",
    "move_pins",
    "refresh",
    "select_pins",
]

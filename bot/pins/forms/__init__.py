"""The pin forms. Where two find the same text, the earlier one has it."""

from bot.pins.forms import (
    lock,
    requirement,
    submodule,
    whole_file,
)

FORMS = (
    submodule.FORM,
    lock.FORM,
    requirement.FORM,
    whole_file.FORM,
)

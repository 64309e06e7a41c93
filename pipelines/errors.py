class UserError(Exception):
    """The command cannot do its job. The message says why, and what to do about it."""

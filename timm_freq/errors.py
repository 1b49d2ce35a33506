"""The error for mistakes that the user can put right."""


class InputError(ValueError):
    """A bad setting, file or tensor. The message is one line: what was found and what is wanted."""

"""The error that is the user's to fix."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and, where there is one, the cure."""

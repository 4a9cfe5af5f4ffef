"""The failures that a user can act on. Any other exception is a bug."""


class DvcrayError(Exception):
    """A failure whose message is all that the user needs to see."""


class InputError(DvcrayError):
    """Bad input or usage. The message names the file, the place and the cause."""

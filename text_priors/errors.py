"""The error that users are meant to read."""


class TextPriorError(ValueError):
    """A report, encoder or cache that cannot be used. The message names the cause and the remedy."""

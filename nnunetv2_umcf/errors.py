"""The error that users are meant to read."""


class UmcfError(ValueError):
    """Input or settings that cannot be used. The message names the case, the cause and the remedy."""

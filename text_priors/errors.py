"""The error that users are meant to read, and lists of names for messages."""

from collections.abc import Iterable


class TextPriorError(ValueError):
    """A report, encoder or cache that cannot be used. The message names the cause and the remedy."""


def name_some(names: Iterable[object], limit: int = 10) -> str:
    """Join the first `limit` names, and count the rest."""
    words = [str(name) for name in names]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit} more" if len(words) > limit else "")

"""How a phrase is shown."""

from text_priors import Phrase


def tags_of(phrase: Phrase) -> str:
    """Such as "absent, left"."""
    return ", ".join(filter(None, [phrase.status, phrase.side]))

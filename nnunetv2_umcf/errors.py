"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class UmcfError(ValueError):
    """Input or settings that cannot be used. The message names the case, the cause and the remedy."""


@contextmanager
def naming(case_id: str) -> Iterator[None]:
    """Put the case's name before an error."""
    try:
        yield
    except UmcfError as error:
        raise UmcfError(f"Case {case_id}: {error}") from None

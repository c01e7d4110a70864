"""What a check has to say about a case."""

from collections.abc import Iterable
from typing import NamedTuple

from nnunetv2_umcf.errors import UmcfError

TRUST_HINT = "If the scans are right as they are, give umcf's command the option --trust-inputs."


class Finding(NamedTuple):
    """A refusal if the case is `plainly_wrong`, and otherwise a doubt. The text does not name the case."""

    text: str
    plainly_wrong: bool


def doubts_or_refuse(findings: Iterable[Finding], *, trust: bool) -> list[str]:
    """Refuse the case if anything is plainly wrong, and else return the doubts. With `trust`, all are doubts."""
    found = list(findings)
    if not trust and (wrong := [finding.text for finding in found if finding.plainly_wrong]):
        raise UmcfError(" ".join([*wrong, TRUST_HINT]))
    return [finding.text for finding in found]

"""A report as clinical phrases, each with a status and a side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from text_priors.sides import side_of

STATUSES = ("present", "absent", "uncertain")
MAX_PHRASES = 256


@dataclass(frozen=True)
class Phrase:
    text: str
    status: str
    side: str | None


def rules_digest() -> str:
    return "sentences"


def extract_phrases(report: str) -> list[Phrase]:
    parts = [part.strip().lower() for part in re.split(r"[.\n]", report) if part.strip()]
    return [Phrase(p, "absent" if re.search(r"\b(no|not)\b", p) else "present", side_of(p)) for p in parts]


def phrases_by_case(texts: Mapping[str, str]) -> dict[str, tuple[Phrase, ...]]:
    return {case: tuple(extract_phrases(text)) for case, text in texts.items() if text.strip()}

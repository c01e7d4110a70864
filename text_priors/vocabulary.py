"""The generic prior's phrases: what a tumour may show, for cases without a report."""

from pathlib import Path

from text_priors.errors import TextPriorError
from text_priors.files import read_text, tidy
from text_priors.phrases import MAX_PHRASES, Phrase

GENERIC_FINDINGS = (
    "brain tumor",
    "ring enhancement",
    "heterogeneous contrast enhancement",
    "central necrosis",
    "non-enhancing tumor core",
    "peritumoral edema",
    "infiltrative flair hyperintensity",
    "mixed high and low signal",
    "irregular margins",
    "cystic component",
    "mass effect",
    "ventricular compression",
)


def generic_phrases(vocabulary: Path | None) -> tuple[Phrase, ...]:
    """The built-in findings, or those of a text file with one a line. None has a side."""
    lines = GENERIC_FINDINGS if vocabulary is None else tidy(read_text(vocabulary)).splitlines()
    phrases = dict.fromkeys(Phrase(line, "present", None) for line in lines if line)
    if not 0 < len(phrases) <= MAX_PHRASES:
        raise TextPriorError(f"{vocabulary} holds {len(phrases)} phrases. Give 1 to {MAX_PHRASES}, one a line.")
    return tuple(phrases)

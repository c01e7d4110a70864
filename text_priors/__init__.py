"""Reports to phrases to vectors. Only loading an encoder imports torch and transformers."""

from text_priors.cache import CACHE_NAME, Prior
from text_priors.encoders import POOLINGS, EncoderId, identify_encoder
from text_priors.errors import TextPriorError
from text_priors.phrases import MAX_PHRASES, STATUSES, Phrase, extract_phrases
from text_priors.priors import PriorSet, encode_phrases, encode_reports, load_priors
from text_priors.reports import Reports, copy_report, read_reports
from text_priors.sides import SIDES, swap_sides
from text_priors.source import ReportSource
from text_priors.tumour import tumour_enhancement, tumour_side, tumour_size_mm

__all__ = [
    "CACHE_NAME",
    "MAX_PHRASES",
    "POOLINGS",
    "SIDES",
    "STATUSES",
    "EncoderId",
    "Phrase",
    "Prior",
    "PriorSet",
    "ReportSource",
    "Reports",
    "TextPriorError",
    "copy_report",
    "encode_phrases",
    "encode_reports",
    "extract_phrases",
    "identify_encoder",
    "load_priors",
    "read_reports",
    "swap_sides",
    "tumour_enhancement",
    "tumour_side",
    "tumour_size_mm",
]

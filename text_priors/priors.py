"""Priors: the chosen reports' phrases, with vectors from the cache or else from the encoder."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from text_priors.cache import Prior, cached_vectors, read_cache, read_format_1, with_missing, write_cache
from text_priors.choice import choose_reports
from text_priors.encoders import EncoderId, choose_encoder
from text_priors.phrases import Phrase, phrases_by_case
from text_priors.reports import Reports, ReportSource, read_reports
from text_priors.snapshot import read_snapshot, snapshot_file, write_snapshot
from text_priors.vocabulary import generic_phrases

_CHANNEL_FILE = re.compile(r"(.+)_\d{4}\.(?:nii|nii\.gz|nrrd|mha|gipl)", re.I)


@dataclass(frozen=True)
class PriorSet:
    """The priors of the cases that have a report, and the generic prior if it was asked for.

    Attributes:
        width: Length of each vector; 0 if there is no vector at all.
    """

    encoder: EncoderId
    width: int
    cases: dict[str, Prior]
    generic: Prior | None
    reports: Reports


def encode_reports(texts: Mapping[str, str], encoder: EncoderId) -> dict[str, Prior]:
    """Priors straight from report texts, with no cache. A report without a finding gets no entry."""
    return encode_phrases(phrases_by_case(texts), encoder)


def encode_phrases(
    phrases: Mapping[str, Sequence[Phrase]], encoder: EncoderId, caches: Iterable[Path] = ()
) -> dict[str, Prior]:
    """Each case's prior. What `caches` lack is encoded in memory, and nothing is written."""
    known: dict[str, np.ndarray] = {}
    for held in map(read_cache, caches if phrases else ()):
        encoder = choose_encoder(encoder, held)
        known |= cached_vectors(held, encoder)
    vectors = with_missing(known, texts_of(phrases.values()), encoder)
    return {case: _prior(own, vectors) for case, own in phrases.items()}


def load_priors(
    cache: Path,
    case_ids: Sequence[str],
    reports: Path | ReportSource | None,
    encoder: EncoderId | str | None = None,
    *,
    pooling: str | None = None,
    with_generic: bool = False,
) -> PriorSet:
    """The priors of `case_ids`. New vectors are added to `cache`, but which case has which report is not stored.

    Args:
        reports: An image folder, or a folder or table of reports. With None, or a folder that is not on this
            machine, the snapshot alone counts.
        encoder: None for the cache's only one, or BiomedCLIP if there is no cache.
    """
    cache, images = Path(cache), dict[str, list[Path]]()
    folder = Path(reports) if isinstance(reports, str | Path) and Path(reports).is_dir() else None
    for file in folder.iterdir() if folder else ():
        if match := _CHANNEL_FILE.fullmatch(file.name):
            images.setdefault(match[1], []).append(file)
    left_behind = not Path(str(reports)).exists() and not Path(str(reports)).suffix and snapshot_file(cache).exists()
    given = None if reports is None or images or left_behind else read_reports(reports, case_ids)
    chosen = choose_reports({case: images.get(case, []) for case in case_ids}, folder, cache, given)
    return cached_priors(cache, chosen, choose_encoder(encoder, read_cache(cache), pooling), with_generic)


def cached_priors(cache: Path, reports: Reports, encoder: EncoderId, with_generic: bool) -> PriorSet:
    """The priors of `reports`. New vectors are added to the cache, unless it cannot be written."""
    generic = (read_snapshot(cache).generic or generic_phrases(None)) if with_generic else ()
    texts = texts_of([*reports.phrases.values(), generic])
    if texts - cached_vectors(read_cache(cache), encoder).keys():
        with suppress(OSError):
            fill_cache(cache, encoder, texts, reports.files.values())
    vectors = with_missing(cached_vectors(read_cache(cache), encoder), texts, encoder)
    cases = {case: _prior(phrases, vectors) for case, phrases in reports.phrases.items()}
    if (old := read_format_1(cache)) and old.encoder.same_vectors_as(encoder):  # It has vectors for each case.
        cases |= {case: prior for case, prior in old.cases.items() if prior.phrases == reports.phrases.get(case)}
    width = len(next(iter(vectors.values()), ()))
    return PriorSet(encoder, width, cases, _prior(generic, vectors) if generic else None, reports)


def fill_cache(
    cache: Path, encoder: EncoderId, texts: Collection[str], sources: Iterable[Path], *, forget_others: bool = False
) -> None:
    """Add the vectors of `texts`, which come from the files `sources`. Folds that start at once take turns."""
    cache.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache.with_name(f".{cache.name}.lock")):
        held = read_cache(cache)
        vectors = with_missing(cached_vectors(held, encoder), texts, encoder)
        held = {other: own for other, own in held.items() if not other.same_vectors_as(encoder)} | {encoder: vectors}
        if forget_others:
            held = {each: {text: own[text] for text in own if text in texts} for each, own in held.items()}
        elif cache.exists():
            sources = [*sources, cache]
        if snapshot_file(cache) == cache:  # Format 1 holds the snapshot too, which must outlive it.
            write_snapshot(cache, read_snapshot(cache), [cache])
        write_cache(cache, held, sources)


def texts_of(reports: Iterable[Sequence[Phrase]]) -> set[str]:
    return {phrase.text for phrases in reports for phrase in phrases}


def _prior(phrases: Sequence[Phrase], vectors: Mapping[str, np.ndarray]) -> Prior:
    return Prior(tuple(phrases), np.stack([vectors[phrase.text] for phrase in phrases]))

"""Priors for a list of cases: from the cache where it is current, from the encoder where it is not."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from text_priors import sources
from text_priors.cache import Cache, Index, Prior, read_cache, write_cache
from text_priors.encoders import DEFAULT_ENCODER, EncoderId, identify_encoder
from text_priors.errors import TextPriorError, name_some
from text_priors.phrases import Phrase, phrases_by_case, rules_digest
from text_priors.reports import Reports
from text_priors.vocabulary import generic_phrases

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PriorSet:
    """The priors of the cases asked for.

    Attributes:
        width: Length of each vector; 0 if there is no vector at all.
        cases: Only the cases that have a report.
        generic: The prior for the others, if it was asked for.
        reports: What the reports' folder or table holds now, which is nothing where only the cache was copied.
    """

    encoder: EncoderId
    width: int
    cases: dict[str, Prior]
    generic: Prior | None
    reports: Reports = field(default_factory=Reports)


def encode_reports(texts: Mapping[str, str], encoder: EncoderId) -> dict[str, Prior]:
    """Priors straight from report texts, with no cache. An empty report gets no entry."""
    return _fill(Index(encoder, phrases_by_case(texts)), None).cases


def load_priors(
    cache: Path,
    case_ids: Sequence[str],
    reports: Path | None,
    encoder: EncoderId | str | None = None,
    *,
    pooling: str | None = None,
    with_generic: bool = False,
    vocabulary: Path | None = None,
    chosen: bool | None = None,
    rebuild: bool = False,
) -> PriorSet:
    """Bring the cache up to date for `case_ids`, and return their priors. Other cases stay in the cache.

    Args:
        cache: The cache file. It is written only if something changed.
        reports: The image folder, which may hold no report or not exist; or the user's own folder or table, which
            the cache then remembers and prefers to the image folder.
        encoder: None for the cache's own, or BiomedCLIP if there is no cache. A name or folder rebuilds a cache of
            another encoder. An `EncoderId` is a trained model's: a cache of another encoder is left as it is, and a
            cache that cannot be written is done without.
        pooling: With an encoder that is not an `EncoderId`. None for the cache's own, or "mean".
        vocabulary: A file of generic phrases, one a line, in place of the built-in ones. The cache remembers it.
        chosen: Whether the user named `reports`, so that it must exist. None: yes, unless it could be an image folder.
        rebuild: Let an `EncoderId`, like a name, replace a cache of another encoder.
    """
    cache, reports = Path(cache), None if reports is None else Path(reports)
    if chosen is None:
        chosen = reports is not None and sources.looks_chosen(reports, cache.parent)
    guest = isinstance(encoder, EncoderId) and not rebuild
    request = _Request(cache, case_ids, reports, chosen, encoder, pooling, with_generic, vocabulary, guest)
    old = read_cache(cache)
    plan = request.plan(old)
    with ExitStack() as stack:
        may_fail = suppress(OSError) if guest else nullcontext()
        locked = False
        if plan.must_write:
            with may_fail:
                cache.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(cache.with_name(f".{cache.name}.lock")))
                locked = True
            old = read_cache(cache)  # Another fold may have done the work while this one waited.
            plan = request.plan(old)
        new = old if old and old.index == plan.index else _fill(plan.index, old)
        if locked and plan.must_write:
            with may_fail:
                write_cache(cache, new)
    for notice in plan.notices:
        logger.warning(notice)
    some = next(iter(new.cases.values()), new.generic)
    return PriorSet(
        encoder if isinstance(encoder, EncoderId) else new.index.encoder,
        some.vectors.shape[1] if some else 0,
        {case: new.cases[case] for case in case_ids if case in new.cases},
        new.generic if with_generic else None,
        plan.reports,
    )


def stale_cases(cache: Path, case_ids: Sequence[str], reports: Path | None) -> list[str]:
    """The cases whose report is new, edited or gone since the cache was written. Nothing is encoded or written."""
    old = read_cache(cache)
    now = _Request(cache, case_ids, reports, False, None, None, False, None, False).plan(old).index.phrases
    before = old.index.phrases if old else {}
    return [case for case in case_ids if now.get(case) != before.get(case)]


@dataclass(frozen=True)
class _Plan:
    index: Index
    reports: Reports
    notices: list[str]
    must_write: bool


@dataclass(frozen=True)
class _Request:
    cache: Path
    case_ids: Sequence[str]
    reports: Path | None
    chosen: bool
    encoder: EncoderId | str | None
    pooling: str | None
    with_generic: bool
    vocabulary: Path | None
    guest: bool  # A trained model, which neither replaces another encoder's cache nor depends on writing its own.

    def plan(self, old: Cache | None) -> _Plan:
        """What the cache should say, worked out without an encoder."""
        encoder = self._encoder(old.index.encoder if old else None)
        before = old.index if old else Index(encoder)
        same_encoder = before.encoder.same_vectors_as(encoder)
        left_alone = self.guest and not same_encoder
        remembered, source, found = self._find_reports(before)

        # Where some of the cached reports are at hand, the others were deleted. Where none is, they were left behind.
        named = any(case in before.phrases for case in (*found.texts, *found.empty))
        at_hand = self.chosen or named or (source is not None and source.is_file())
        asked = set(self.case_ids)
        kept = [
            case
            for case in before.phrases
            if (case in found.texts or not at_hand) and (case in asked or not left_alone)
        ]
        unchecked = [case for case in kept if case not in found.texts]
        if unchecked and not same_encoder:
            raise TextPriorError(
                f"{self.cache} was made with {before.encoder}, but {encoder} is needed, and the reports of "
                f"{name_some(unchecked)} are not in {source or 'reach'} to be encoded again. Put them back, or run "
                "`umcf priors` with that encoder where they are. To go without them, delete the cache."
            )
        notices = []
        if unchecked:
            notices.append(
                f"The reports of {name_some(unchecked)} are not in {source or 'reach'}, so their priors come from "
                f"{self.cache} alone. To go without them, delete that file."
            )
        elif deleted := [case for case in before.phrases if at_hand and case not in found.texts]:
            notices.append(f"No longer a report in {source}, so no longer a prior: {name_some(deleted)}.")

        if remembered and self.reports and not self.chosen and (overruled := sources.differing(self.reports, found)):
            notices.append(
                f"The reports come from {source}, not from the differing ones beside the images "
                f"({name_some(overruled)}). To use those, run `umcf priors` with --reports {self.reports}."
            )

        digests = {case: before.digests[case] for case in kept}
        fresh = {case: _digest(text) for case, text in found.texts.items() if case in asked or case in digests}
        stale = {case: found.texts[case] for case in fresh if fresh[case] != digests.get(case)}
        phrases = {case: before.phrases[case] for case in kept} | phrases_by_case(stale)
        generic, vocabulary = self._generic(before)
        index = Index(encoder, phrases, digests | fresh, generic, remembered, vocabulary)
        return _Plan(index, found, notices, must_write=index != before and not left_alone)

    def _find_reports(self, before: Index) -> tuple[str | None, Path | None, Reports]:
        """The user's own folder or table as the cache stores it, if any; the place that was read; and what it holds."""
        home, remembered = self.cache.parent, before.reports
        if self.chosen and self.reports:
            sources.require_reports(self.reports, home)
            remembered = None if sources.is_image_folder(self.reports, home) else sources.remember(self.reports, home)
        source = home / remembered if remembered else self.reports
        return remembered, source, sources.current_reports(source, self.case_ids, before.phrases, home)

    def _encoder(self, cached: EncoderId | None) -> EncoderId:
        if isinstance(self.encoder, EncoderId):
            # The cache knows where a moved encoder folder is now.
            moved = cached and cached.same_vectors_as(self.encoder) and not Path(self.encoder.name).is_dir()
            return cached if cached and moved else self.encoder
        if self.encoder is None and cached:
            return replace(cached, pooling=self.pooling or cached.pooling)
        pooling = self.pooling or (cached.pooling if cached else "mean")
        found = identify_encoder(self.encoder or DEFAULT_ENCODER, pooling, known=cached)
        return found if cached and found.same_vectors_as(cached) else replace(found, pooling=self.pooling or "mean")

    def _generic(self, before: Index) -> tuple[tuple[Phrase, ...], str | None]:
        home = self.cache.parent
        if self.vocabulary:
            return generic_phrases(Path(self.vocabulary)), sources.remember(Path(self.vocabulary), home)
        file = home / before.vocabulary if before.vocabulary else None
        if not self.with_generic or (file and not file.exists()):
            return before.generic, before.vocabulary
        return generic_phrases(file), before.vocabulary


def _digest(report: str) -> str:
    return hashlib.sha256(f"{rules_digest()}\n{report}".encode()).hexdigest()


def _fill(index: Index, old: Cache | None) -> Cache:
    """The vectors for `index`. Each distinct text is encoded once, and only if `old` does not hold it."""
    known: dict[str, np.ndarray] = {}
    if old and old.index.encoder.same_vectors_as(index.encoder):
        for held in filter(None, (*old.cases.values(), old.generic)):
            known.update(zip((phrase.text for phrase in held.phrases), held.vectors, strict=True))
    wanted = {phrase.text for phrases in (*index.phrases.values(), index.generic) for phrase in phrases}
    if missing := sorted(wanted - known.keys()):
        from text_priors.model import TextEncoder

        known.update(zip(missing, TextEncoder(index.encoder).encode(missing), strict=True))

    def prior(phrases: tuple[Phrase, ...]) -> Prior:
        return Prior(phrases, np.stack([known[phrase.text] for phrase in phrases]))

    cases = {case: prior(phrases) for case, phrases in index.phrases.items()}
    return Cache(index, cases, prior(index.generic) if index.generic else None)

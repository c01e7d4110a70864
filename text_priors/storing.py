"""What `umcf priors` does: store a snapshot of each case's report, and cache the vectors of its phrases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from text_priors.cache import read_cache
from text_priors.choice import Cases, choose_reports
from text_priors.encoders import EncoderId, choose_encoder
from text_priors.errors import TextPriorError, name_some
from text_priors.priors import fill_cache, texts_of
from text_priors.reports import Reports, reports_beside
from text_priors.snapshot import (
    Snapshot,
    image_digest,
    last_change,
    read_snapshot,
    snapshot_file,
    text_digest,
    write_snapshot,
)
from text_priors.vocabulary import generic_phrases


@dataclass(frozen=True)
class StoreOptions:
    """The command's options. Without `encoders`, each cached one is brought up to date."""

    encoders: Sequence[EncoderId | str] = ()
    pooling: str | None = None
    vocabulary: Path | None = None
    same_patients: bool = False


@dataclass(frozen=True)
class Stored:
    cache: Path
    encoders: list[EncoderId]  # none if there was nothing to store
    reports: Reports


def store_priors(
    cases: Cases, folder: Path | None, cache: Path, given: Reports | None, options: StoreOptions
) -> Stored:
    """Store what `choose_reports` gives. Phrases that no case has any longer leave the cache."""
    old, held = read_snapshot(cache), read_cache(cache)
    reports = choose_reports(cases, folder, cache, given, same_patients=options.same_patients)
    if lost := [case for case in reports.unproven if case not in reports.phrases]:
        raise TextPriorError(
            f"{snapshot_file(cache)} may be the only copy of the reports of {name_some(lost)}. Keep them with "
            "--same-patients, give new ones with --reports, or delete that file."
        )
    snapshot = _snapshot(cases, folder, reports, old, given.source if given else None)
    if cache.parent != folder:  # A dataset. In prediction, the generic prior comes from the model.
        kept = () if options.vocabulary else old.generic
        snapshot = replace(snapshot, generic=kept or generic_phrases(options.vocabulary))
    elif not (snapshot.phrases or snapshot.overruled or snapshot_file(cache).exists()):
        return Stored(cache, [], reports)

    choices: Sequence[EncoderId | str] = options.encoders or [each.choice for each in held] or [""]
    encoders = list(dict.fromkeys(choose_encoder(choice, held, options.pooling) for choice in choices))
    texts = texts_of([*snapshot.phrases.values(), snapshot.generic])
    for encoder in encoders:
        fill_cache(cache, encoder, texts, reports.files.values(), forget_others=True)
    write_snapshot(cache, snapshot, reports.files.values())
    return Stored(cache, encoders, reports)


def _snapshot(cases: Cases, folder: Path | None, reports: Reports, old: Snapshot, source: Path | None) -> Snapshot:
    new = replace(old, phrases=reports.phrases)
    if source:
        own = None if folder and folder.samefile(source) else str(source.resolve())
        new = replace(new, source=own, source_time=last_change(source), overruled=None)
    if not any(cases.values()):  # Without the images, what is known about them stays.
        return new
    beside = reports_beside(folder, cases).texts if new.source else {}
    overruled = {case: text_digest(text) for case, text in beside.items() if source or case not in reports.texts}
    images = {case: sorted(map(image_digest, cases[case])) for case in sorted({*reports.phrases, *overruled})}
    return replace(new, images=images, overruled=overruled)

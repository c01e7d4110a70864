"""Which report a case has. Training, prediction and every other command ask `choose_reports`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from text_priors.errors import TextPriorError, name_some
from text_priors.phrases import phrases_by_case
from text_priors.reports import Reports, reports_beside
from text_priors.snapshot import Snapshot, image_digest, lags_behind, read_snapshot, snapshot_file

Cases = Mapping[str, Sequence[Path]]  # each case's image files; none where they are not on this machine

logger = logging.getLogger(__name__)


def choose_reports(
    cases: Cases, folder: Path | None, cache: Path, given: Reports | None = None, *, same_patients: bool = False
) -> Reports:
    """Each case's report: the one that the user gives now, or the one stored for these very images, or none.

    Args:
        folder: The image folder, if it is on this machine.
        cache: The cache beside which the snapshot lies.
        given: What `--reports` names. It alone counts.
        same_patients: The user vouches for a snapshot that does not record its images.
    """
    if given is not None:
        return given.of(cases)
    beside, snapshot, file = reports_beside(folder, cases), read_snapshot(cache), snapshot_file(cache)
    # A snapshot of the reports beside the images stands in for all of them or none: one that is gone was withdrawn.
    if snapshot.source is None and snapshot.phrases.keys() & {*beside.texts, *beside.others}:
        snapshot = Snapshot()
    claimed = [case for case in cases if snapshot.speaks_for(case, beside.texts.get(case))]

    recorded = [case for case in claimed if cases[case] and case in snapshot.images]
    replaced = [case for case in recorded if not set(map(image_digest, cases[case])) <= set(snapshot.images[case])]
    if replaced:
        logger.warning("The images of %s are not those that %s was stored for.", name_some(replaced), file)
    # A dataset's names are trusted. In an image folder, patients come and go under one name.
    trusted = same_patients or folder is None or folder.resolve() != cache.parent.resolve()
    unproven = [] if trusted else sorted({*claimed} - {*recorded})
    if unproven:
        doubt = (
            f"{file} has reports for {name_some(unproven)}, but does not show that they belong to these images. If "
            f"they do, run `umcf priors {folder} --same-patients`. If not, delete that file."
        )
        if snapshot.source:  # Only `umcf priors --reports` stores a source, so the user counts on these.
            raise TextPriorError(doubt)
        logger.warning("%s For now they are not used.", doubt)

    valid = {*claimed} - {*replaced, *unproven}
    stored = {case: phrases for case, phrases in snapshot.phrases.items() if case in valid}
    if stored:
        logger.warning("The reports of %s are those stored in %s.", name_some(stored), file)
        if lags_behind(cache, snapshot):
            logger.warning("%s may now read differently. Run `umcf priors` with --reports again.", snapshot.source)
    elif beside.looks_misnamed:
        beside.require_a_match()
    texts = {case: text for case, text in beside.texts.items() if case not in valid}
    phrases = phrases_by_case(texts) | stored
    files = {case: file if case in stored else beside.files[case] for case in phrases}
    return replace(beside, texts=texts, phrases=phrases, files=files, unproven=tuple(unproven))

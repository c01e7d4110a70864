"""Which report a case has. Training, prediction and every other command ask `choose_reports`."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from text_priors.errors import TextPriorError, name_some
from text_priors.phrases import phrases_by_case
from text_priors.reports import Reports, reports_beside
from text_priors.snapshot import Snapshot, read_snapshot, snapshot_file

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
    claimed = {case: files for case, files in cases.items() if snapshot.speaks_for(case, beside.texts.get(case))}
    # A dataset's names are trusted. In an image folder, patients come and go under one name.
    trusted = same_patients or folder is None or folder.resolve() != cache.parent.resolve()
    unproven = [case for case, files in claimed.items() if not (trusted or (files and case in snapshot.images))]
    replaced = [case for case, files in claimed.items() if snapshot.has_other_images(case, files)]
    valid = claimed.keys() - {*unproven, *replaced}
    stored = {case: phrases for case, phrases in snapshot.phrases.items() if case in valid}
    _explain(snapshot, file, stored, replaced, unproven)
    if not stored and beside.looks_misnamed:
        beside.require_a_match()

    texts = {case: text for case, text in beside.texts.items() if case not in valid}
    phrases = phrases_by_case(texts) | stored
    files = {case: file if case in stored else beside.files[case] for case in phrases}
    return replace(beside, texts=texts, phrases=phrases, files=files, unproven=tuple(unproven))


def _explain(snapshot: Snapshot, file: Path, used: Collection[str], replaced: list[str], unproven: list[str]) -> None:
    if used:
        logger.warning("The reports of %s are those stored in %s.", name_some(used), file)
    if used and snapshot.lags_behind:
        logger.warning("%s may now read differently. Run `umcf priors` with --reports again.", snapshot.source)
    if replaced:
        logger.warning("The images of %s have changed, so %s no longer counts for them.", name_some(replaced), file)
    if unproven:
        doubt = (
            f"{file} has reports for {name_some(unproven)}, but does not show that they belong to these images. If "
            f"they do, run `umcf priors {file.parent} --same-patients`. If not, delete that file."
        )
        if snapshot.source:  # Only `umcf priors --reports` stores a source, so the user counts on these.
            raise TextPriorError(doubt)
        logger.warning("%s For now they are not used.", doubt)

"""Reports and priors for nnU-Net's datasets and image folders. `choose_reports` decides; this says where to look."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import channel_files
from nnunetv2_umcf.files.datasets import PREPROCESSED, Dataset, has_raw_data
from nnunetv2_umcf.files.downloads import scan_download
from text_priors import CACHE_NAME, EncoderId, Phrase, Prior, PriorSet, Reports, ReportSource, read_reports
from text_priors.cache import read_cache
from text_priors.choice import Cases, choose_reports
from text_priors.encoders import choose_encoder
from text_priors.errors import TextPriorError, name_some
from text_priors.phrases import phrases_by_case
from text_priors.priors import cached_priors, encode_phrases
from text_priors.reports import reports_beside
from text_priors.snapshot import read_snapshot, snapshot_file
from text_priors.storing import Stored, StoreOptions, store_priors

logger = logging.getLogger(__name__)


def training_priors(dataset: Dataset, case_ids: Sequence[str], encoder: EncoderId | str | None) -> PriorSet:
    """The priors of a dataset's training cases, with the generic prior. `encoder` is a model's, or the setting."""
    folder, cache, cases = _training_set(dataset)
    reports = choose_reports({case: cases.get(case, []) for case in case_ids}, folder, cache)
    _show_hints(reports)
    return cached_priors(cache, reports, choose_encoder(encoder, read_cache(cache)), with_generic=True)


def case_priors(
    cases: Cases, folder: Path | None, encoder: EncoderId, given: ReportSource | Path | None = None
) -> dict[str, Prior]:
    """The priors of those cases that have a report, under the keys of `cases`. Nothing is written.

    Args:
        folder: Where the cases were found; None for lists of files, where each case has a folder of its own.
    """
    homes = {key: folder or files[0].parent for key, files in cases.items()}
    names = {key: key if folder else case_name_of(files[0]) for key, files in cases.items()}
    if given and len(set(names.values())) < len(names):  # A table can tell such cases apart only by their folders.
        names = {key: home.resolve().name for key, home in homes.items()}
        if len(set(names.values())) < len(names):
            raise UmcfError(f"Some cases share their file names and their folder's name, so {given} cannot name them.")
    table = _read_given(given, list(names.values()), set(homes.values()))
    keys_in = defaultdict(list)
    for key, home in homes.items():
        keys_in[home].append(key)
    phrases: dict[str, Sequence[Phrase]] = {}
    for home, keys in keys_in.items():
        reports = choose_reports({names[key]: cases[key] for key in keys}, home, cache_of(home), table)
        _show_hints(reports)
        phrases |= {key: reports.phrases[names[key]] for key in keys if names[key] in reports.phrases}
    return encode_phrases(phrases, encoder, map(cache_of, keys_in))


def unreadable_reports(cases: Cases, folder: Path | None) -> dict[str, str]:
    """The fault of each case whose own report, beside its images, gives no phrases. `folder` is as above."""
    faults = {}
    for key, files in cases.items():
        try:
            if folder or files:
                beside = reports_beside(folder or files[0].parent, {key if folder else case_name_of(files[0]): files})
                phrases_by_case(beside.texts)
        except TextPriorError as error:
            faults[key] = str(error)
    return faults


def cache_of(folder: Path) -> Path:
    """A dataset's imagesTr has its cache and snapshot with the preprocessed data, where training finds them."""
    for place in (Path(os.path.abspath(folder)), folder.resolve()):
        dataset = Dataset(place.parent.name)
        if has_raw_data() and os.environ.get(PREPROCESSED) and (dataset.raw / "imagesTr").resolve() == place.resolve():
            return dataset.preprocessed / CACHE_NAME
    return folder / CACHE_NAME


def store_folder(folder: Path, given: ReportSource | None, options: StoreOptions) -> Stored:
    cases = _images(folder)
    if not cases:
        raise UmcfError(f"No images in {folder}. Give a folder of <case>_0000 files, or of BraTS case folders.")
    return store_priors(cases, folder, cache_of(folder), _read_given(given, list(cases), [folder]), options)


def store_dataset(dataset: Dataset, given: ReportSource | None, options: StoreOptions) -> Iterator[Stored]:
    """The training cases, then any test cases, with the same encoders. The user's table may cover both."""
    folder, cache, cases = _training_set(dataset)
    test_folder, test_cache, tests = _test_set(dataset)
    table = _read_given(given, list(cases | tests), [folder] if folder else [])
    training = store_priors(cases, folder, cache, table, options)
    yield training
    if tests:
        # A name that is in both folders is the training case's.
        own = tests.keys() - cases.keys()
        table = table.of(own) if table and own & table.phrases.keys() else None
        options = StoreOptions(training.encoders, same_patients=options.same_patients)
        yield store_priors(tests, test_folder, test_cache, table, options)


def check_priors(dataset: Dataset, *, test: bool = False) -> tuple[str, list[EncoderId]]:
    """How many cases have a report, and the cached encoders. A snapshot that is out of date is an error."""
    folder, cache, cases = _test_set(dataset) if test else _training_set(dataset)
    reports, snapshot, held = choose_reports(cases, folder, cache), read_snapshot(cache), read_cache(cache)
    count = f"{len(reports.phrases)} of {len(cases)} cases have a report"
    if not snapshot_file(cache).exists():
        return f"{count}; none is stored (umcf priors does that)", list(held)
    if changed := [case for case in cases if reports.phrases.get(case) != snapshot.phrases.get(case)]:
        raise UmcfError(f"The reports or images of {name_some(changed)} have changed. Run umcf priors again.")
    if snapshot.lags_behind:
        raise UmcfError(f"{snapshot.source} may now read differently. Run umcf priors with --reports again.")
    return count, list(held)


def _training_set(dataset: Dataset) -> tuple[Path | None, Path, dict[str, list[Path]]]:
    """The image folder if it is on this machine, the cache, and the cases."""
    folder, cache = _raw_folder(dataset, "imagesTr"), dataset.preprocessed / CACHE_NAME
    if cases := _images(folder):
        return folder, cache, cases
    if not snapshot_file(cache).exists():
        raise UmcfError(
            f"The raw images of {dataset.name} are not here, and no reports are stored in {cache.parent}. Run "
            f"`umcf priors {dataset.number}` where the raw data is, and copy the two text_priors files here."
        )
    snapshot = read_snapshot(cache)
    preprocessed = (file.stem for file in dataset.preprocessed.glob("*/*.pkl"))
    return folder, cache, {case: [] for case in sorted({*snapshot.phrases, *preprocessed})}


def _test_set(dataset: Dataset) -> tuple[Path | None, Path, dict[str, list[Path]]]:
    folder = _raw_folder(dataset, "imagesTs")
    return folder, (folder or dataset.preprocessed / "imagesTs") / CACHE_NAME, _images(folder)


def _raw_folder(dataset: Dataset, name: str) -> Path | None:
    return dataset.raw / name if has_raw_data() and (dataset.raw / name).is_dir() else None


def _images(folder: Path | None) -> dict[str, list[Path]]:
    """Each case's files, under nnU-Net's names or else in BraTS case folders."""
    if folder is None:
        return {}
    if numbered := channel_files(folder):
        return {case: list(chain(*files.values())) for case, files in numbered.items()}
    return {name: list(chain(*case.files.values())) for name, case in scan_download(folder).items() if case.has_images}


def case_name_of(image: Path) -> str:
    """`case_0000.nii.gz` and `case-t1n.nii.gz` name their case; `case/t1.nii.gz` leaves that to its folder."""
    match = re.fullmatch(r"(.+)[_-][^_-]+", image.name)
    return match[1] if match else image.resolve().parent.name


def _read_given(given: ReportSource | Path | None, cases: list[str], folders: Collection[Path]) -> Reports | None:
    if given is None:
        return None
    reports, path = read_reports(given, cases), Path(str(given))
    if path.is_dir() and not reports.files and path.resolve() not in map(Path.resolve, folders):
        raise UmcfError(f"{path} holds no <case>.txt. For a table, give the file itself.\n{reports.summary()}")
    return reports


def _show_hints(reports: Reports) -> None:
    for hint in reports.hints():
        logger.warning(hint)

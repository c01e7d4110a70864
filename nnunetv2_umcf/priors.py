"""Building and refreshing the prior caches of a dataset, or that of an image folder."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.cases import case_ids
from nnunetv2_umcf.files.datasets import Dataset
from text_priors import CACHE_NAME, EncoderId, Reports, load_priors, read_reports
from text_priors.cache import read_cache


class Refreshed(NamedTuple):
    cache: Path
    encoder: EncoderId
    coverage: Reports  # which cases have a prior; the texts are left out


def refresh_folder(folder: Path, reports: Path | None, encoder: str | None, pooling: str | None) -> Refreshed:
    cache, source = folder / CACHE_NAME, reports or folder
    cases = case_ids(folder) or list(read_reports(source).texts) or _cached_cases(cache, folder)
    return _refresh(cache, cases, source, encoder, pooling=pooling, chosen=reports is not None)


def refresh_dataset(
    dataset: Dataset, reports: Path | None, encoder: str | None, pooling: str | None, vocabulary: Path | None
) -> Iterator[Refreshed]:
    """The cache of the training cases, then that of any test cases, with the same encoder."""
    cache, images, tests = dataset.preprocessed / CACHE_NAME, dataset.raw / "imagesTr", dataset.raw / "imagesTs"
    cases = (case_ids(images) if images.is_dir() else []) or _cached_cases(cache, images)
    test_cases = case_ids(tests) if tests.is_dir() else []
    options = {"pooling": pooling, "chosen": reports is not None, "with_generic": True, "vocabulary": vocabulary}
    training = _refresh(cache, cases, reports or images, encoder, test_cases, **options)
    yield training
    if test_cases:
        # The user's table may cover the test cases too.
        covered = bool(reports and read_reports(reports, cases + test_cases).texts.keys() - set(cases))
        source = reports if covered else tests
        yield _refresh(tests / CACHE_NAME, test_cases, source, training.encoder, cases, chosen=covered, rebuild=True)


def _cached_cases(cache: Path, images: Path) -> list[str]:
    held = read_cache(cache)
    if held is None:
        raise UmcfError(f"There are no images named <case>_0000 in {images}, and no cache at {cache}.")
    return list(held.cases)


def _refresh(
    cache: Path,
    cases: list[str],
    source: Path | None,
    encoder: EncoderId | str | None,
    elsewhere: Collection[str] = (),
    **options: Any,
) -> Refreshed:
    """The reports of the cases `elsewhere` belong to another cache, so they are no strays."""
    priors = load_priors(cache, cases, source, encoder, **options)
    unmatched = tuple(name for name in priors.reports.unmatched if name not in elsewhere)
    coverage = Reports(
        texts=dict.fromkeys(priors.cases, ""),
        unmatched=unmatched,
        missing=tuple(case for case in cases if case not in priors.cases),
        near_misses={name: case for name, case in priors.reports.near_misses.items() if name in unmatched},
    )
    return Refreshed(cache, priors.encoder, coverage)

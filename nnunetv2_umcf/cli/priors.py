"""`umcf priors`: build or refresh the text-prior cache of a dataset or an image folder."""

import argparse
import re
from collections.abc import Collection
from pathlib import Path
from textwrap import indent

from nnunetv2_umcf.errors import UmcfError
from text_priors import CACHE_NAME, POOLINGS, PriorSet, Reports, load_priors, read_reports
from text_priors.cache import read_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="N|FOLDER", help="a dataset's number or name, or a folder of images")
    parser.add_argument(
        "--reports",
        type=Path,
        metavar="PATH",
        help="a folder or table of reports (default: <case>.txt beside the images)",
    )
    parser.add_argument(
        "--encoder",
        metavar="E",
        help="biomedclip, clinicalbert, a hub id or a folder (default: the cache's own; for a new cache, biomedclip)",
    )
    parser.add_argument("--pooling", choices=POOLINGS, help="how word pieces become one vector (default: mean)")
    parser.add_argument(
        "--vocabulary", type=Path, metavar="FILE", help="phrases for cases without a report, one a line (datasets only)"
    )


def run(args: argparse.Namespace) -> None:
    from nnunetv2_umcf.files.cases import case_ids
    from nnunetv2_umcf.files.datasets import find_dataset

    choices = {"pooling": args.pooling, "chosen": args.reports is not None}
    folder = Path(args.target)
    if folder.is_dir() and not re.fullmatch(r"\d+|Dataset\d+_[^/]*/?", args.target):
        if args.vocabulary:
            raise UmcfError("--vocabulary is for a dataset: in prediction, the generic prior comes from the model.")
        cache, reports = folder / CACHE_NAME, args.reports or folder
        cases = case_ids(folder) or list(read_reports(reports).texts) or _cached_cases(cache, folder)
        _show(cache, cases, load_priors(cache, cases, reports, args.encoder, **choices))
        return
    if "/" in args.target.rstrip("/"):
        raise UmcfError(f"{folder} is not a folder. Give a folder of images, or a dataset's number.")

    dataset = find_dataset(args.target)
    cache, images, tests = dataset.preprocessed / CACHE_NAME, dataset.raw / "imagesTr", dataset.raw / "imagesTs"
    cases = (case_ids(images) if images.is_dir() else []) or _cached_cases(cache, images)
    test_cases = case_ids(tests) if tests.is_dir() else []
    priors = load_priors(
        cache, cases, args.reports or images, args.encoder, with_generic=True, vocabulary=args.vocabulary, **choices
    )
    _show(cache, cases, priors, elsewhere=test_cases)

    # The user's table may cover the test cases too.
    covered = bool(
        args.reports and test_cases and read_reports(args.reports, cases + test_cases).texts.keys() - set(cases)
    )
    if test_cases:
        cache, reports = tests / CACHE_NAME, args.reports if covered else tests
        priors = load_priors(cache, test_cases, reports, priors.encoder, chosen=covered, rebuild=True)
        _show(cache, test_cases, priors, elsewhere=cases)


def _cached_cases(cache: Path, images: Path) -> list[str]:
    held = read_cache(cache)
    if held is None:
        raise UmcfError(f"There are no images named <case>_0000 in {images}, and no cache at {cache}.")
    return list(held.cases)


def _show(cache: Path, cases: list[str], priors: PriorSet, elsewhere: Collection[str] = ()) -> None:
    unmatched = tuple(name for name in priors.reports.unmatched if name not in elsewhere)
    reports = Reports(
        texts=dict.fromkeys(priors.cases, ""),
        unmatched=unmatched,
        missing=tuple(case for case in cases if case not in priors.cases),
        near_misses={name: case for name, case in priors.reports.near_misses.items() if name in unmatched},
    )
    print(f"{cache}: {priors.encoder}" if cache.exists() else f"{cache.parent}: nothing to cache")
    print(indent(reports.summary(), "  "))

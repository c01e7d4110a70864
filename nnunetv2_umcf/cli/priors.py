"""`umcf priors`: build or refresh the text-prior cache of a dataset or an image folder."""

import argparse
from dataclasses import replace
from pathlib import Path

from nnunetv2_umcf.errors import UmcfError
from text_priors import CACHE_NAME, POOLINGS, PriorSet, load_priors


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

    def prepare(cache: Path, images: Path, reports: Path | None, encoder: str | None, pooling: str | None) -> PriorSet:
        cases = case_ids(images)
        for_training = cache.parent != images
        priors = load_priors(
            cache,
            cases,
            reports or images,
            encoder,
            pooling=pooling,
            with_generic=for_training,
            vocabulary=args.vocabulary if for_training else None,
            chosen=reports is not None,
        )
        missing = tuple(case for case in cases if case not in priors.cases)
        print(replace(priors.reports, texts=dict.fromkeys(priors.cases, ""), missing=missing).summary())
        print(f"{cache}: {priors.encoder}" if cache.exists() else f"Nothing to cache for {images}.")
        return priors

    if not args.target.isdigit() and Path(args.target).is_dir():
        if args.vocabulary:
            raise UmcfError("--vocabulary is for a dataset: in prediction, the generic prior comes from the model.")
        prepare(Path(args.target, CACHE_NAME), Path(args.target), args.reports, args.encoder, args.pooling)
        return
    dataset = find_dataset(args.target)
    prepare(dataset.preprocessed / CACHE_NAME, dataset.raw / "imagesTr", args.reports, args.encoder, args.pooling)

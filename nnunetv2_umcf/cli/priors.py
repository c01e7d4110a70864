"""`umcf priors`: build or refresh the text-prior cache of a dataset or an image folder."""

import argparse
import re
from pathlib import Path
from textwrap import indent

from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import find_dataset
from nnunetv2_umcf.priors import Refreshed, refresh_dataset, refresh_folder
from text_priors import POOLINGS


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
    folder = Path(args.target)
    if folder.is_dir() and not re.fullmatch(r"\d+|Dataset\d+_[^/]*/?", args.target):
        if args.vocabulary:
            raise UmcfError("--vocabulary is for a dataset: in prediction, the generic prior comes from the model.")
        _show(refresh_folder(folder, args.reports, args.encoder, args.pooling))
    elif "/" in args.target.rstrip("/"):
        raise UmcfError(f"{folder} is not a folder. Give a folder of images, or a dataset's number.")
    else:
        dataset = find_dataset(args.target)
        for done in refresh_dataset(dataset, args.reports, args.encoder, args.pooling, args.vocabulary):
            _show(done)


def _show(done: Refreshed) -> None:
    print(f"{done.cache}: {done.encoder}" if done.cache.exists() else f"{done.cache.parent}: nothing to cache")
    print(indent(done.coverage.summary(), "  "))

"""`umcf priors`: store the reports' phrases and vectors for a dataset or an image folder."""

import argparse
import re
from pathlib import Path
from textwrap import indent

from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from nnunetv2_umcf.errors import UmcfError
from nnunetv2_umcf.files.datasets import find_dataset
from nnunetv2_umcf.priors import store_dataset, store_folder
from text_priors import POOLINGS
from text_priors.storing import Stored, StoreOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="N|FOLDER", help="a dataset's number or name, or a folder of images")
    parser.add_argument(
        "--encoder",
        metavar="E",
        help="biomedclip, clinicalbert, a hub id or a folder (default: each cached one; for a new cache, biomedclip)",
    )
    parser.add_argument("--pooling", choices=POOLINGS, help="how word pieces become one vector (default: mean)")
    parser.add_argument(
        "--vocabulary", type=Path, metavar="FILE", help="phrases for cases without a report, one a line (datasets only)"
    )
    parser.add_argument(
        "--same-patients",
        action="store_true",
        help="the reports that release 0.2.0 or earlier cached in this folder belong to the images now in it",
    )
    add_report_options(parser, "those stored before, and <case>.txt beside the images")


def run(args: argparse.Namespace) -> None:
    folder, given = Path(args.target), report_source(args)
    options = StoreOptions([args.encoder] if args.encoder else [], args.pooling, args.vocabulary, args.same_patients)
    if folder.is_dir() and not re.fullmatch(r"\d+|Dataset\d+_[^/]*/?", args.target):
        if args.vocabulary:
            raise UmcfError("--vocabulary is for a dataset: in prediction, the generic prior comes from the model.")
        _show(store_folder(folder, given, options))
    elif "/" in args.target.rstrip("/"):
        raise UmcfError(f"{folder} is not a folder. Give a folder of images, or a dataset's number.")
    else:
        for done in store_dataset(find_dataset(args.target), given, options):
            _show(done)


def _show(done: Stored) -> None:
    encoders = ", ".join(map(str, done.encoders))
    print(f"{done.cache}: {encoders}" if encoders else f"{done.cache.parent}: nothing to store")
    print(indent(done.reports.summary(), "  "))

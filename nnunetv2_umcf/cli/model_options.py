"""Options of the commands that run a trained model."""

import argparse
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nnunetv2_umcf.cli.report_options import add_report_options, report_source
from nnunetv2_umcf.discovery import wait_without_spinning
from nnunetv2_umcf.files.results import FINAL

if TYPE_CHECKING:
    from nnunetv2_umcf.inference.predictor import UmcfPredictor


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", required=True, type=Path, metavar="MODEL_DIR", help="holds fold_0 and so on")
    parser.add_argument("-f", "--folds", nargs="+", metavar="FOLD", help="default: all that are finished")
    parser.add_argument("--checkpoint", default=FINAL, metavar="NAME", help="default: %(default)s")
    scheme = parser.add_mutually_exclusive_group()
    scheme.add_argument("--exact", action="store_true", help="nnU-Net's every tile and flip")
    scheme.add_argument("--fast", action="store_true", help="fewer close looks at each lesion")
    parser.add_argument("--disable-tta", action="store_true", help="do not flip the tiles")
    parser.add_argument("--trust-inputs", action="store_true", help="predict scans that look unlike the training ones")
    parser.add_argument("--allow-missing", action="store_true", help="a sequence without a file is absent")
    parser.add_argument("--device", metavar="D", help="cpu, cuda or cuda:N (default: cuda if there is one)")
    add_report_options(parser)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Importing torch and nnU-Net makes very many lasting objects. Walking them again and again costs seconds."""
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # once: a later model must stay collectable
            gc.freeze()
        gc.enable()


@_without_collecting()
def load_model(args: argparse.Namespace, folds: list[str] | None = None) -> "UmcfPredictor":
    wait_without_spinning()
    from nnunetv2_umcf.inference.predictor import load_predictor
    from nnunetv2_umcf.model.device import keep_freed_memory

    keep_freed_memory()
    return load_predictor(
        args.model,
        folds or args.folds,
        checkpoint=args.checkpoint,
        reports=report_source(args),
        fast=args.fast,
        exact=args.exact,
        trust_inputs=args.trust_inputs,
        allow_missing=args.allow_missing,
        mirror=not args.disable_tta,
        device=args.device,
    )

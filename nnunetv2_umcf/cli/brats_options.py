"""Options that the BraTS and scoring commands share."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.editions import EDITIONS


def add_edition(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    default = "" if required else " (default: the one that `umcf convert` recorded)"
    parser.add_argument("--edition", required=required, metavar="E", help=", ".join(EDITIONS) + default)


def add_labels(
    parser: argparse.ArgumentParser,
    option: str = "--labels",
    masks: str = "predictions",
    default: str = "as their dataset.json says, or else the edition's",
) -> None:
    parser.add_argument(
        option,
        metavar="LABELS",
        help=f"what the values of the {masks} mean: edition (its own labels), umcf (those of `umcf convert`), nnunet "
        f"(those of nnU-Net's BraTS script), or a list such as 1=oedema,2=necrosis,4=enhancing (default: {default})",
    )


def add_out_of_fold(parser: argparse.ArgumentParser) -> None:
    add_edition(parser, required=False)
    parser.add_argument("--folds", nargs="+", type=int, metavar="N", help="default: all that are finished")
    parser.add_argument("--references", type=Path, metavar="REF", help="reference masks (default: the dataset's)")
    add_labels(parser, masks="folders of predictions")
    add_labels(parser, "--reference-labels", "references")

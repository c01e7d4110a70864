"""Options of the commands that set predictions against reference masks."""

import argparse
from pathlib import Path

from nnunetv2_umcf.cli.brats_options import add_edition, add_labels
from nnunetv2_umcf.inspection.references import ReferenceSource


def add_reference_options(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--references", type=Path, metavar="REF", help=purpose)
    add_edition(parser, required=False)
    add_labels(parser, "--reference-labels", "references")


def reference_source(args: argparse.Namespace, beside: Path | None = None) -> ReferenceSource | None:
    """Without --references, the masks that go with the images in `beside`."""
    folder = args.references or (beside and ReferenceSource.beside(beside))
    return ReferenceSource(folder, args.edition, args.reference_labels) if folder else None

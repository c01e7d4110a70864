"""`umcf submit`."""

import argparse
from pathlib import Path

from nnunetv2_umcf.brats.labels import describe
from nnunetv2_umcf.brats.submit import submit
from nnunetv2_umcf.cli.brats_options import add_edition, add_labels
from text_priors.errors import name_some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("predictions", type=Path, metavar="PRED", help="a folder of masks; it is only read")
    parser.add_argument("--images", required=True, type=Path, help="the segmented cases: imagesTs, or the download")
    add_edition(parser)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="ZIP", help="the file to upload")
    add_labels(parser)


def run(args: argparse.Namespace) -> None:
    done = submit(args.predictions, args.images, args.edition, args.output, args.labels)
    edition = done.predictions.edition
    print(f"Read {done.predictions.summary()}")
    print(f"Wrote {args.output}: {len(done.predictions.paths)} masks for {edition.title} ({describe(edition.labels)})")
    if done.empty_cases:
        print(f"No tumour was predicted for {name_some(done.empty_cases)}.")
    if done.off_atlas_cases:
        sizes = " or ".join(" x ".join(map(str, size)) for size in edition.atlas_sizes)
        print(
            f"The images of {name_some(done.off_atlas_cases, 3)} are not {sizes}, "
            "as the organisers' are. Their portal scores only masks of the images as published."
        )
